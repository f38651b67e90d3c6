"""Writes the files beside it. It needs tensorflow and joblib, which Rollscope does not.

Tiny networks with Baselines' names, layouts and forward pass, and what TensorFlow computes with them.
"""

from pathlib import Path

import joblib
import numpy as np
import tensorflow.compat.v1 as tf

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def variable(name, *shape):
    return tf.Variable(rng.normal(0, 0.3, shape).astype(np.float32), name=f"ppo2_model/{name}")


def dense(inputs, name, size):
    return inputs @ variable(f"{name}/w", inputs.shape[1], size) + variable(f"{name}/b", size)


def cnn():
    frames = (np.arange(2 * 84 * 84 * 4) % 251).astype(np.uint8).reshape(2, 84, 84, 4)
    hidden = tf.cast(frames, tf.float32) / 255
    for name, side, filters, stride in (("c1", 8, 2, 4), ("c2", 4, 3, 2), ("c3", 3, 3, 1)):
        kernel = variable(f"pi/{name}/w", side, side, hidden.shape[3], filters)
        convolved = tf.nn.conv2d(hidden, kernel, [1, stride, stride, 1], "VALID")
        hidden = tf.nn.relu(convolved + variable(f"pi/{name}/b", 1, filters, 1, 1)[0, :, 0, 0])
    hidden = tf.nn.relu(dense(tf.reshape(hidden, [2, -1]), "pi/fc1", 8))
    return tf.nn.softmax(dense(hidden, "pi", 4)), dense(hidden, "vf", 1)[:, 0]


def mlp():
    observations = tf.constant([[0.6, -0.8, 1.0], [-1.0, 0.0, -3.0]])
    policy, value = observations, observations
    for layer in range(2):
        policy = tf.tanh(dense(policy, f"pi/mlp_fc{layer}", 5))
    for layer in range(2):
        value = tf.tanh(dense(value, f"vf/mlp_fc{layer}", 5))
    mean = dense(policy, "pi", 1)
    variable("pi/logstd", 1, 1)
    return mean, dense(value, "vf", 1)[:, 0]


expected = {}
for name, build in (("cnn", cnn), ("mlp", mlp)):
    with tf.Graph().as_default(), tf.Session() as session:
        outputs = build()
        if name == "mlp":
            tf.train.AdamOptimizer().minimize(tf.reduce_sum(outputs[1]))
        session.run(tf.global_variables_initializer())
        expected[f"{name}_policy"], expected[f"{name}_value"] = session.run(outputs)
        tf.train.Saver().save(session, str(HERE / name), write_meta_graph=False, write_state=False)
        joblib.dump({v.name: session.run(v) for v in tf.global_variables()}, HERE / f"{name}_dict")
        joblib.dump(session.run(tf.trainable_variables()), HERE / f"{name}_list")
np.savez(HERE / "expected.npz", **expected)
