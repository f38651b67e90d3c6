// Plays a film while the server is still making it, by feeding its fragments to the video as they come.

const STREAM_TYPE = 'video/mp4; codecs="avc1.640028"';
const CAN_STREAM = Boolean(window.MediaSource?.isTypeSupported(STREAM_TYPE));

function once(target, success) {
  return new Promise((resolve, reject) => {
    target.addEventListener(success, resolve, { once: true });
    target.addEventListener("error", () => reject(new Error("This browser cannot play H.264 video.")), { once: true });
  });
}

// Calls `onArrived` with the seconds that can be played. Throws if the stream breaks off.
async function streamInto(video, address, stream, signal, onArrived) {
  const source = new MediaSource();
  video.src = URL.createObjectURL(source);
  await once(source, "sourceopen");
  URL.revokeObjectURL(video.src);
  const buffer = source.addSourceBuffer(STREAM_TYPE);
  for (let offset = 0; ; ) {
    const response = await fetch(`${address}.part?stream=${stream}&from=${offset}`, { signal });
    if (response.status === 204) return source.endOfStream();
    if (!response.ok) throw new Error("The stream has gone.");
    const bytes = await response.arrayBuffer();
    if (!bytes.byteLength) continue;
    offset += bytes.byteLength;
    buffer.appendBuffer(bytes);
    await once(buffer, "updateend");
    if (buffer.buffered.length) onArrived(buffer.buffered.end(buffer.buffered.length - 1));
  }
}
