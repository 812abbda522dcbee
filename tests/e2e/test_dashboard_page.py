"""The pages in a real browser: the dashboard, the report, `history` and the flame graph."""

import json
import re
import shutil

import pytest
from logs import chromium, dashboard, header, long_session, record, run, view, write
from playwright.sync_api import expect

from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Profile
from pytest_autoresearch.model.profile import BenchmarkProfile, Function, Graph, HotLine
from pytest_autoresearch.process import locks
from pytest_autoresearch.views import flame_graph
from pytest_autoresearch.views.past import history_page

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
expect.set_options(timeout=30_000)

MARKUP = "</script><!--<img src=x onerror=alert(1)><em>$style</em>"
ROWS = "#runs tbody tr"


def _is_ours(line):
    return line.type == "error" and not line.text.startswith("Failed to load resource")


@pytest.fixture(scope="module")
def tab():
    """Opening one costs several times as much as loading a page in it."""
    with chromium() as browser:
        opened, errors = browser.new_page(), []
        opened.on("pageerror", lambda error: errors.append(str(error)))
        opened.on("console", lambda line: _is_ours(line) and errors.append(line.text))
        yield opened, errors


@pytest.fixture
def page(tab):
    """A page that fails its test on any error in a script, a drawing or its security policy."""
    opened, errors = tab
    errors.clear()
    opened.set_viewport_size({"width": 1280, "height": 720})
    opened.emulate_media(color_scheme="light")
    yield opened
    opened.goto("about:blank")
    assert errors == []


def open_report(page, root):
    assert view(root, "report", "-o", "report.html").returncode == 0
    page.goto((root / "report.html").as_uri())


def marks(page, selector):
    return page.locator(f"#chart {selector}").get_attribute("d").count("M")


def test_the_report_is_one_file_with_cards_trend_and_runs(page, tmp_path):
    write(
        tmp_path,
        header(),
        run(1, 40),
        run(2, 44, "discard", ratio=1.1, interval=[1.05, 1.15]),
        run(3, 0, "crash"),
        run(
            4,
            10,
            description="second try",
            ratio=0.25,
            interval=[0.2, 0.3],
            asi={"revisits_run": "2"},
        ),
    )
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    open_report(page, tmp_path)
    expect(page.locator(".figure")).to_have_text(
        ["−75.0%", "40 ms", "10 ms", "1 of 3 experiments", "7.5×"]
    )
    assert [marks(page, f".points.{kind}") for kind in ("keep", "discard")] == [2, 1]
    assert marks(page, ".whiskers.keep") == marks(page, ".whiskers.discard") == 3
    assert page.locator("#chart .best").get_attribute("d").count("V") == 1
    expect(page.locator(ROWS).first).to_contain_text("−80.0% to −70.0%")
    page.get_by_role("button", name="revisits 2").click()
    expect(page.locator("dialog")).to_contain_text("Run 2")
    assert requested == [page.url.partition("#")[0]]


def test_runs_can_be_filtered_and_segments_picked(page, tmp_path):
    write(tmp_path, header(name="earlier", metricName="size"), run(1, 5), header(), run(2, 9))
    write(
        tmp_path,
        run(3, 9, "discard", "Use a SET"),
        run(4, 9, "discard"),
        run(5, 8, "keep", "a set"),
    )
    open_report(page, tmp_path)
    numbers = page.locator(f"{ROWS} .link")
    page.get_by_label("Filter runs").fill("set")
    expect(numbers).to_have_text(["5", "3"])
    page.locator("#filters").get_by_text("Discarded").click()
    expect(numbers).to_have_text(["3"])
    page.get_by_label("Filter runs").fill("")
    page.locator("#segments").get_by_text("size").click()
    expect(numbers).to_have_text(["1"])
    expect(page.locator("h1")).to_have_text("earlier")


@pytest.mark.parametrize("live", [True, False])
def test_a_runs_benchmarks_notes_and_diff_are_shown_as_text(page, project, live):
    record(project, 100)
    write(
        project.root, header(name=MARKUP, metricName=MARKUP, metricUnit=MARKUP), run(2, 1, MARKUP)
    )
    table = {MARKUP: {"base": 100, "candidate": 25, "ratio": 0.25, "interval": [0.2, 0.3]}}
    record(project, 25, {"lib.py": f"{MARKUP}\n"}, MARKUP, asi={"why": MARKUP}, benchmarks=table)
    with dashboard(project.root) as (url, _):
        page.goto(url) if live else open_report(page, project.root)
        page.locator(ROWS).first.click()
        for selector in ("h1", "dialog h2", ".benchmarks .name", "dd"):
            expect(page.locator(selector)).to_have_text(MARKUP)
        expect(page.locator(".benchmarks b.better")).to_have_text("−75.0%")
        expect(page.locator(".diff .added")).to_have_text(f"+{MARKUP}")
        expect(page.locator("img, em")).to_have_count(0)


def test_the_dashboard_follows_a_session_from_before_its_start_until_cleared(page, tmp_path):
    with dashboard(tmp_path) as (url, process):
        page.goto(url)
        expect(page.locator("#empty")).to_be_visible()
        with locks.hold(runtime.lock_path(SessionFiles.at(tmp_path)), "pytest") as holder:
            holder.update(phase="measuring", description="use a set")
            expect(page.locator("#running")).to_contain_text("measuringuse a set0:")
        write(tmp_path, header(), run(1, 40), *(run(n, 41, "discard") for n in range(2, 6)))
        expect(page.locator(ROWS)).to_have_count(5)
        expect(page.locator("#running")).to_be_hidden()
        expect(page.locator("#warnings")).to_contain_text("Stalled: 4")
        view(tmp_path, "clear")
        expect(page.locator("#empty")).to_be_visible()
        process.terminate()
        expect(page.locator("#connection")).to_have_text("Disconnected")


def test_two_thousand_runs_make_a_small_document_that_fits_a_phone(page, tmp_path):
    entries = long_session(2000)
    entries[-1]["description"] = entries[0]["name"] = "unbroken" * 80
    write(tmp_path, *entries)
    page.set_viewport_size({"width": 360, "height": 740})
    open_report(page, tmp_path)
    expect(page.locator("#shown")).to_have_text("100 of 2,000 runs")
    assert marks(page, ".points.discard") == sum(e.get("status") == "discard" for e in entries)
    assert page.locator("*").count() < 2000
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_text("Show more").click()
    expect(page.locator(ROWS)).to_have_count(300)


def test_the_page_follows_the_systems_colours_until_switched(page, tmp_path):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    write(tmp_path, header(), run(1, 40))
    open_report(page, tmp_path)
    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    page.locator("#theme").click()
    assert brightness() > 200


@pytest.mark.parametrize(
    "values", [[0], [None], [14, 3, 0], [-2, -5], [1e-12, 1e15], [7, 7], [1e17, 1e17 + 16]]
)
def test_the_trend_is_drawn_for_any_values(page, tmp_path, values):
    write(tmp_path, *(run(number, value) for number, value in enumerate(values, 1)))
    open_report(page, tmp_path)
    assert marks(page, ".points.keep") == len(values)
    assert "NaN" not in page.locator("#content").inner_html()
    page.evaluate("byId('chart').hidden = true; drawTrend()")  # As in a window without width.
    assert "NaN" not in page.locator("#content").inner_html()


def test_sorting_filters_and_an_open_run_survive_a_reload_and_keep_the_focus(page, tmp_path):
    attempt = {"type": "attempt", "iteration": 3, "reason": "no_change", "message": "It idled."}
    first = [
        header(),
        run(1, 40),
        run(2, 44, "discard"),
        attempt,
        run(3, 30),
        run(4, 50, "discard"),
    ]
    write(tmp_path, *first, header(metricName="size"), run(5, 9))
    open_report(page, tmp_path)
    numbers = page.locator(f"{ROWS} td:first-child")

    def press(button):
        button.focus()
        page.keyboard.press("Enter")
        expect(button).to_be_focused()

    press(page.locator("#segments button").first)
    expect(numbers).to_have_text(["4", "3", "–", "2", "1"])
    expect(page.locator("tr.attempt")).to_contain_text("Iteration 3. It idled.")
    press(page.get_by_role("button", name="Value"))
    expect(numbers).to_have_text(["3", "1", "2", "4", "–"])
    press(page.locator("#filters").get_by_role("button", name="Discarded"))
    numbers.first.click()
    page.reload()
    expect(numbers).to_have_text(["2", "4"])
    expect(page.locator("#detail .masthead")).to_contain_text("Run 2")


def test_a_loop_shows_each_agents_work_its_warnings_and_how_it_ended(page, tmp_path):
    files, phase = SessionFiles.at(tmp_path), "judged again on 1 change ahead: gate"
    discards = (run(n, 41, "discard", agent="2: sh agent.sh") for n in range(2, 6))
    write(tmp_path, header(), run(1, 40), *discards)
    agents = {
        "2": {"iteration": 7, "phase": "judging"},
        "1": {"iteration": 8, "phase": "agent", "trying": MARKUP},
    }
    rows = page.locator("#activity li")
    with dashboard(tmp_path) as (url, _):
        page.goto(url)
        with locks.hold(runtime.lock_path(files), "The merge queue") as queue:
            queue.update(changes=[{"iteration": None, "description": "a.patch", "phase": "gate"}])
            expect(rows).to_have_text(["Changea.patchgate"])
            expect(page.locator("#now")).to_contain_text("autoresearch try")
            with locks.hold(runtime.loop_lock_path(files), "loop"):
                (files.runtime / "loop-state.json").write_text(json.dumps({"agents": agents}))
                queue.update(changes=[{"iteration": 7, "description": "a set", "phase": phase}])
                told = [f"Agent 1 iteration 8{MARKUP}editing", f"Agent 2 iteration 7a set{phase}"]
                expect(rows).to_have_text(told)
                expect(page.locator("#warnings")).to_contain_text("Stalled: 4")
                write(tmp_path, {"type": "loop", "message": "It ended.", "error": "Disk full."})
        expect(page.locator("#warnings")).to_contain_text("The loop ended on an error. Disk full.")
        expect(page.locator("#last-loop")).to_have_text("It ended.")

        page.locator(ROWS).filter(has_text="agent 2").first.click()
        expect(page.locator("dialog")).to_contain_text("agent 2: sh agent.sh")
        write(tmp_path, {"type": "note", "about": 5, "asi": {"learned": "it is cold"}})
        expect(page.locator("dialog dd")).to_have_text("it is cold")


def test_what_failed_can_be_opened_and_any_word_on_screen_is_found(page, tmp_path):
    case = {"lines": ["key('')"], "functions": ["key"], "modules": []}
    example = {"case": case, "sentence": "", "test": f"assert key('') == {MARKUP!r}"}
    checks = [
        {"check": "gate", "outcome": "passed", "count": 12},
        {"check": "other_inputs", "outcome": "failed", "counterexample": example},
    ]
    failed = run(2, 30, "checks_failed", checks=checks, notes=["It ran alone."], ratio=0.75)
    attempt = {"type": "attempt", "iteration": 3, "reason": "agent_failed", "output": MARKUP}
    write(tmp_path, header(), run(1, 40), failed, attempt)
    open_report(page, tmp_path)
    for words, first_cell in (("failed checks", "2"), ("-25.0% 30 ms", "2"), ("iteration 3", "–")):
        page.get_by_label("Filter runs").fill(words)
        expect(page.locator(f"{ROWS} .link")).to_have_text([first_cell])
    page.locator(ROWS).click()
    expect(page.locator("dialog .output")).to_have_text(MARKUP)
    page.evaluate("location.hash = 'run=2'")
    expect(page.locator("dialog .output")).to_have_text(example["test"])
    expect(page.locator(".checked li")).to_have_text(
        ["Checked: 12 tests passed. Failed: other inputs.", "It ran alone."]
    )


def test_the_total_is_whole_at_any_width_and_stays_with_its_segment(page, tmp_path):
    entries = long_session(6, benchmarks=2)
    write(tmp_path, header(metricName="size"), run(0, 5), *entries)
    open_report(page, tmp_path)
    name = page.locator("#by-benchmark td").first
    assert name.bounding_box()["width"] > 400
    expect(page.locator(".card.record .figure")).to_contain_text("≈")
    for width in (800, 360):
        page.set_viewport_size({"width": width, "height": 740})
        expect(name).to_have_text(re.compile(r"test_parse\[\d\]$"))
        cells = page.locator("#by-benchmark td")
        assert (
            max(cells.evaluate_all("all => all.map(e => e.getBoundingClientRect().right)")) < width
        )
        page.get_by_role("button", name="Value").click()
        expect(page.locator("th[aria-sort]")).to_have_text("Value")
    page.locator("#segments button").first.click()
    expect(page.locator("#totals")).to_be_hidden()


def open_text(page, path, text):
    path.write_text(text, encoding="utf-8")
    page.goto(path.as_uri())
    expect(page.locator("meta[name=viewport]")).to_have_count(1)


def test_history_shows_the_ends_and_a_drift_with_axes_on_one_scale(page, tmp_path):
    def row(name, since, commit, ratio, **more):
        figures = {"base": 200, "candidate": 200 * ratio, "ratio": ratio, "interval": None}
        return (
            {"benchmark": name, "since": commits[since], "commit": commits[commit]} | figures | more
        )

    commits = [f"{n:x}" * 40 for n in range(11)]
    step = row("jumps", 4, 5, 2, span=1, subject=MARKUP)
    found = dict.fromkeys(("unmeasured", "gaps", "notes", "undecided"), ()) | {
        "commits": commits,
        "tags": None,
        "stride": 1,
        "unit": "µs",
        "direction": "lower",
        "first": {"creeps": 200, "jumps": 200},
        "ends": [row("creeps", 0, 10, 1.28, drift=1.28), row("jumps", 0, 10, 2, drift=None)],
        "steps": [step],
        "stretches": [
            *(row("creeps", n, n + 1, 1.025) for n in range(10)),
            *(row("jumps", 0, 4, 1), step, row("jumps", 5, 10, 1)),
        ],
    }
    open_text(page, tmp_path / "history.html", history_page(found))
    creeps, jumps = (page.locator("section").nth(n) for n in (0, 1))
    expect(page.locator(".ends")).to_have_text(["200 µs to 256 µs", "200 µs to 400 µs"])
    expect(creeps.locator("li")).to_contain_text("drifted by +28.0%")
    expect(jumps.locator("li")).to_have_text(f"+100.0% 5555555 {MARKUP}")
    for chart in (creeps, jumps):
        expect(chart.locator("text.level")).to_have_text(["0%", "+50%", "+100%"])
        expect(chart.locator("text.place").last).to_have_text("aaaaaaa")
    heights = [
        each.locator(".best").evaluate("e => e.getBBox().height") for each in (creeps, jumps)
    ]
    assert heights[0] / heights[1] == pytest.approx(0.28, abs=0.01)


def test_the_flame_graph_zooms_and_names_the_hottest_line(page, tmp_path):
    functions = [Function(name, "lib.py", 1) for name in ("often", "seldom")]
    lines = [
        HotLine("often", "lib.py", 7, 0.6, 0.75, MARKUP),
        HotLine("often", "lib.py", 3, 0.2, 0.25),
    ]
    found = BenchmarkProfile(1.0, [], lines, Graph(functions, [([0], 0.8), ([1], 0.2)]))
    profile = Profile(unit="µs", profiles={"test_tag[<b>]": found})
    open_text(page, tmp_path / "flame.html", flame_graph.page(profile))
    assert "test_tag[<b>]" in page.locator("h2").inner_text()
    expect(page.locator("a.project").first).to_have_text(f"often · line 7: {MARKUP}")
    expect(page.locator("tr").nth(1)).to_have_text(f"60.0%lib.py:7 often{MARKUP}")
    seldom, whole = (page.get_by_text(name, exact=True) for name in ("seldom", "all"))
    assert seldom.bounding_box()["width"] < whole.bounding_box()["width"] / 2
    seldom.click()
    assert seldom.bounding_box()["width"] == whole.bounding_box()["width"]
