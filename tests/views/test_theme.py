from rollscope.views.theme import colour_for, colours_for


def test_twelve_series_get_twelve_colours_and_familiar_ones_keep_theirs():
    names = ["a2c", "ars", "ddpg", "dqn", "ppo", "qrdqn", "sac", "tqc", "trpo", "td3", "ours", "theirs"]
    colours = colours_for(names)
    assert len(set(colours.values())) == 12
    assert colours["ppo"] == colour_for("ppo")


def test_a_taken_colour_is_not_given_again():
    colours = colours_for(["ppo", "sac"], taken=[colour_for("ppo")])
    assert colours["sac"] == colour_for("sac")
    assert colours["ppo"] not in (colour_for("ppo"), colour_for("sac"))
