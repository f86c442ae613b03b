"""From files, tables and messages to batches.

A format turns bytes into a raw table. Its first rows are sniffed into a recipe, which is frozen: the
columns' roles (`columns`, `layout`), the form of the times (`times`) and the decimal mark (`numbers`). One
decoder then applies the recipe to every chunk of rows, whichever way it came:

archive     files and tables in memory, which `sort` puts in time order
queries     what Prometheus or a database answers, for an archive or a follower
messages    live input
records     the rows of a table as points, for the record-level algorithms
"""
