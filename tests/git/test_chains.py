"""Rules that hold over a whole segment."""

import json

from projects import FASTER


def test_a_session_of_the_first_release_goes_on_under_todays_rules(session):
    header, baseline = session.log
    for name in ("answers", "tolerance", "payback"):
        del baseline["rules"]["settings"][name]
    session.write({".auto/log.jsonl": f"{json.dumps(header)}\n{json.dumps(baseline)}\n"})
    session.commit({"lib.py": FASTER})
    going_on = session.baseline().entry
    assert (going_on["segment"], going_on["rules"]["settings"]["answers"]) == (0, None)
