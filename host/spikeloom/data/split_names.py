"""The words by which the name of a folder or an array says which split it is."""

import re

TRAIN, TEST, VALIDATION = "train", "test", "validation"
WORDS = {
    TRAIN: "train(?:ing)?(?:val)?",
    TEST: "test(?:ing)?",
    VALIDATION: "val(?:id(?:ation)?)?|eval(?:uation)?|dev|holdout",
}


def split_named(name: str) -> str | None:
    """That of `seg_test`, `TrainSet` or `n-cars_train`, but none for `strain` or `valve`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    for split, pattern in WORDS.items():
        if any(re.fullmatch(f"(?:{pattern})(?:sets?|data|images)?", word) for word in words):
            return split
    return None
