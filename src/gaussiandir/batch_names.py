"""How the batch modules spell a setting, for them and for the panels that run them."""


def parameter_name(setting: str) -> str:
    """
    >>> parameter_name("batch_size")
    'batchSize'
    """
    first, *rest = setting.split("_")
    return first + "".join(word.capitalize() for word in rest)
