"""The names of our settings and flags. The idle plugin loads this. PYTEST_DONT_REWRITE"""

# Set for everything that a run starts, so that a pytest in there ignores the flag.
RUNNING = "AUTORESEARCH_RUNNING"
SIDE = "AUTORESEARCH_SIDE"
# For a gate that is traced: its tree, and the file to write to.
TRACE = "AUTORESEARCH_TRACE"
# What the id of a benchmark begins with, if it is a program and no test.
COMMAND = "command::"
# The name of the plugin that stops pytest once it has read its configuration.
READER = "autoresearch-reader"
OPTIONS = {
    "objective": "the goal, in words",
    "benchmarks": "pytest arguments that select the metric's tests",
    "command": "programs to time, or that print the metric, one command a line",
    "test_suite": "time the test suite itself, and let candidates change fixtures and conftests",
    "exclusive": "never have both sides alive at the same time",
    "metric": "time (default), peak_memory, or a metric that a test, command or script reports",
    "direction": "lower (default) or higher is better",
    "unit": "the metric's unit (default µs for time, B for memory)",
    "min_effect": "the smallest gain worth a commit, in % or the metric's unit (default 1%)",
    "max_regression": "how much worse one benchmark may get (default 5%)",
    "allow_caching": "accept gains that come only from remembering a repeated call",
    "answers": "same (a changed result fails), note (it is only told) or off",
    "tolerance": "the relative difference up to which two floats are one answer (default 1e-9)",
    "other_inputs": "seconds to search for an input with another answer (default 3), or off",
    "unvaried": "functions whose inputs that search leaves alone, one dotted name a line",
    "payback": "calls within which over 50 ms of added set-up must pay back (default 1000)",
    "guards": "limits on other metrics, one a line",
    "editable": "what an experiment may change, in gitignore syntax",
    "protected": "what it may not change besides the tests, in gitignore syntax",
    "holdout": "tests and benchmarks that agents do not get to see, in gitignore syntax",
    "share_secrets": "untracked secrets that agents and Dask workers may have, in gitignore syntax",
    "link": "untracked paths that are linked and not copied, so a candidate can change them",
    "build": "command that builds a tree in place",
    "checks": "further gate commands, one a line",
    "score_pattern": "regular expression whose group 1 is the metric in a program's output",
    "fixed_seeds": "files whose constant seeds are not varied, in gitignore syntax",
    "gate": "auto (default): measure beside the gate, or before a long one; full: gate first",
    "cpus": "the most CPUs to measure on at once (default 8)",
    "max_time": "seconds of measuring before an open comparison ends",
    "max_pairs": "pairs after which an open comparison ends",
    "timeout": "seconds for a gate, build, check or benchmark (default: 10 baselines, at least 60)",
    "max_iterations": "experiments in a segment",
}
# Name after `--autoresearch-`: the kind of value it takes, if any, and its help.
FLAGS = {
    "note": ("TEXT", "the hypothesis: the run's description and the commit's subject"),
    "asi": ("KEY=VALUE", "a note to store with the run (repeatable)"),
    "dry-run": ("", "gate, compare and report, but change no file, ref or log"),
    "base": ("REF", "compare with the merge base of REF and HEAD; never commit or revert"),
    "candidate": ("REF", "with a base or a profile: take this commit instead of the working tree"),
    "accept-neutral": ("", "keep a clean-up that is shown to be no worse"),
    "continue": ("", "after commits of your own: record HEAD, then judge the pending edit"),
    "new-segment": ("", "start a new segment from HEAD, under the present settings"),
    "default": ("KEY=VALUE", "a setting for the session, where the ini file is silent"),
    "profile": ("", "only report where the benchmarks spend their time"),
    "json": ("PATH", "write the result as one JSON object"),
}
