"""The dedup job. Steps marked * fan out in shards.

plan -> encode* -> index -> search* -> gather -> score* -> link -> cluster* -> publish
"""
