"""Why a database cannot be used."""


class StoreError(Exception):
    """The database cannot serve as a store."""


class BadAddress(StoreError):
    """The URL names no kind of database that can be a store."""
