"""`init` writes benchmarks for a project that has none."""

import subprocess

from projects import Project

MODULE = "benchmarks/bench_recorded.py"
SHOP = """
    import functools, random, sys

    def spin(steps):
        for _ in range(steps): pass

    def words(text):
        spin(STEPS)
        return text.split()

    def pieces(items):
        for item in items:
            spin(STEPS // 2)
            yield item

    class Basket:
        def __init__(self): self.items = []
        def add(self, item):
            spin(STEPS)
            self.items.append(item)

    def order(items):
        spin(STEPS)
        items.sort()

    @functools.cache
    def remembered(n): return spin(STEPS)
    def lucky(n): return spin(STEPS) or random.random()
    def refuse(n): raise ValueError(spin(STEPS))

    def count(path):
        with open(path) as file:
            return len(words(file.read()))

    def main(): print(count(sys.argv[1]))

    STEPS = 40_000
    if __name__ == "__main__":
        import shop
        shop.main()
""".replace("spin", "_spin")
LONG = "a long text\r\n" * 20
TESTS = f"""
    import os, pytest, shop

    @pytest.mark.parametrize("text", [{LONG!r}, "it's " * 6, "three " * 6, os.getenv("PASSWORD")])
    def test_words(text): assert shop.words(text)
    def test_path(tmp_path): assert shop.words(str(tmp_path))
    def test_secrets(): shop.words(os.getenv("PASSWORD").encode()), shop.words(os.getenv("DB"))
    def test_order(): shop.order(list(range(50, 0, -1)))
    def test_pieces(): assert list(shop.pieces(iter([1, 2]))) == [1, 2]
    def test_basket(): shop.Basket().add("pear")
    def test_others():
        shop.remembered(1), shop.lucky(1), pytest.raises(ValueError, shop.refuse, 1)
"""
FILES = {
    "shop.py": SHOP,
    "tests/test_shop.py": TESTS,
    "tests/test_hidden.py": "import shop\ndef test_it(): shop.words('hidden ' * 9)",
    "pytest.ini": "[pytest]\npythonpath = .\nautoresearch_holdout = test_hidden.py\n",
    ".gitignore": "__pycache__/\n",
}
ENV = {"PASSWORD": "correct-horse-42", "DB": "postgres://app:horse9shoe@db.invalid/shop"}


def written(project):
    return {name: data for name, (data, _) in project.files().items() if "benchmarks" in name}


def test_the_tests_calls_become_benchmarks_that_are_read_committed_and_judged(tmp_path):
    project = Project.create(tmp_path / "project", FILES)
    first = project.cli("init", "faster", env=ENV)

    assert (first.code, project.status) == (4, "?? benchmarks/"), first.output
    assert "shop.words: 2 inputs, 1 more held out" in first.output
    source, files = project.read(MODULE), written(project)
    assert "list(shop.pieces(iter_1))" in source
    assert "        basket_1 = shop.Basket()" in source
    assert "        copy_1 = copy.copy(value_1)" in source
    for unfit in ("remembered", "lucky", "refuse", "horse", "hidden", str(tmp_path)):
        assert not any(unfit.encode() in data for data in files.values()), unfit
    assert "is not committed" in project.cli("init", "faster", env=ENV).output
    assert written(project) == files

    (commit,) = (line for line in first.output.splitlines() if "git add" in line)
    subprocess.run(commit, shell=True, cwd=project.root, check=True)
    assert project.cli("init", "faster", env=ENV).code == 0
    project.write({"shop.py": SHOP.replace("40_000", "4_000")})
    kept = project.run(env=ENV).expect(0, "keep", "improved")
    assert "of the gain carries over" in " ".join(kept.output.split())


def test_a_commands_call_is_found_behind_its_files_and_gets_guards_from_the_tests(tmp_path):
    text = "many words, " * 5000
    project = Project.create(tmp_path / "project", FILES | {"big.txt": text})
    result = project.cli("init", "faster", "--record", "python shop.py big.txt", env=ENV)

    assert "shop.words: 1 input, 3 more held out" in result.output
    assert project.read("benchmarks/recorded/words_1.txt") == text
    assert "shop.count" not in project.read(MODULE)


def test_a_command_that_fails_or_runs_none_of_the_project_writes_nothing(project):
    failed = project.cli("init", "faster", "--record", "echo it broke; exit 3")
    assert (failed.code, "it broke" in failed.output) == (4, True)
    idle = project.cli("init", "faster", "--record", "true")
    assert "no Python code of the project ran" in idle.output
    assert project.status == ""
