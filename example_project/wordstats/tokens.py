"""Split text into words."""


def words(text: str) -> list[str]:
    """The runs of letters and digits in a text, in lower case."""
    found = []
    current = ""
    for character in text.lower():
        if character.isalnum():
            current += character
        elif current:
            found.append(current)
            current = ""
    if current:
        found.append(current)
    return found
