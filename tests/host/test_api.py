from tools import api

ITEMS = [item for group in api.public().values() for item in group]
ITEMS += [member for item in ITEMS if item.is_class for member in api.members(item)]


def test_the_reference_is_current():
    assert api.PAGE.read_text(encoding="utf-8") == api.page(), "run `python -m tools.api`"


def test_every_public_name_says_what_it_is():
    assert len(ITEMS) > 100
    assert [item.path for item in ITEMS if not api.sections(item)[0]] == []


def test_every_argument_is_explained():
    unexplained = [
        f"{item.path}({argument.name})"
        for item in ITEMS
        for argument in api.arguments(item)
        if not api.explains(item, argument.name)
    ]
    assert unexplained == []


def test_no_function_explains_an_argument_that_it_lacks():
    for item in ITEMS:
        if item.is_function:
            assert api.sections(item)[1].keys() <= {each.name for each in api.arguments(item)}, item.path
