"""How the batch modules spell a setting and name a job's files, for them and for the panels that run them."""

JOB_VERSION = 1
JOB_REQUEST, JOB_ANSWER = "request.json", "answer.json"


def parameter_name(setting: str) -> str:
    """
    >>> parameter_name("batch_size")
    'batchSize'
    """
    first, *rest = setting.split("_")
    return first + "".join(word.capitalize() for word in rest)
