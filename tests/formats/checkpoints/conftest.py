from tests.own_code import own_module  # noqa: F401
