"""An index's way to disk and back.

feed     an archive's batches, as pieces for the index
store    the folder that holds it
answers  what a query finds, as tables
"""
