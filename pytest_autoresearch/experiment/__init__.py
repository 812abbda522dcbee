"""One run, start to end: lock, snapshot, gate, measure, judge, apply, record."""
