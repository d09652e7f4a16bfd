"""Errors whose message is meant for the user."""


class Refused(Exception):
    """The call or its input is wrong. Nothing was changed, and trying again will not help."""


class Failed(Exception):
    """The work cannot be done until the user mends something that the message names."""
