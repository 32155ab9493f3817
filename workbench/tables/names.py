"""The names of the tables, apart from their sources so that the help can list them without loading any."""

__all__ = ["TABLES"]

TABLES = ("events", "tasks", "messages", "survey", "jobs", "unknowns", "writes", "layers", "dataflow", "layer_dataflow")
