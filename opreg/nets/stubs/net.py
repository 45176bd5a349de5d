"""At run time operators come through `__getattr__`. Editors read net.pyi in place of this file."""


class OperatorMethods:
    pass
