"""The methods' names, apart from their code so that the command line can list them without torch."""

METHODS = ("refine", "mosaic", "robust", "lstsq")
DEFAULT_METHOD = "refine"
LEARNED = ("refine", "mosaic")  # those that have weights
