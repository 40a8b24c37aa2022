"""For schemathesis: a request that the schema allows must get a plan, but for the rules that no schema can state."""

import re

import schemathesis

# A state that no plan gave, a pod to explain that is not pending, and the limits on totals.
BEYOND_A_SCHEMA = r"/state|/explain/\d+|/nodeGroups|/pods|/pods(/items)?/\d+/replicas"


def at(body, pointer):
    for key in pointer.split("/")[1:]:
        body = body[int(key)] if isinstance(body, list) else body[key]
    return body


def is_a_repeated_name(body, pointer):
    found = re.fullmatch(r"(.*)/(\d+)((/metadata)?/name)", pointer)
    return found and any(at(it, found[3]) == at(body, pointer) for it in at(body, found[1])[: int(found[2])])


def is_an_empty_range(body, pointer):
    if "quietHours" not in pointer:
        return False
    start, end = ((*map(int, time.split(":")), 0)[:2] for time in at(body, pointer).split()[-1].split("-"))
    return start == end


@schemathesis.check
def is_planned(_context, response, case):
    if case.operation.path == "/v1/plan" and response.status_code != 200:
        pointer = response.json().get("pointer", "")
        is_excused = re.fullmatch(BEYOND_A_SCHEMA, pointer)
        assert is_excused or is_a_repeated_name(case.body, pointer) or is_an_empty_range(case.body, pointer), (
            response.text
        )
