"""The root of the error tree. It lives here because every other package may import this one."""


class BadInput(Exception):
    """Something that the user can mend. The message is one line: the file, the cause and the fix."""


class BadModel(BadInput):
    pass


class BadLabels(BadInput):
    pass
