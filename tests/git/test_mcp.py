import asyncio
import os
import sys

from projects import FASTER, WRONG, is_running, library, wait_until
from scripted_agents import with_session


def converse(project, conversation, *flags):
    from mcp import Client, StdioServerParameters  # At the top, every worker would pay for it.

    async def connect():
        server = StdioServerParameters(
            command=sys.executable,
            args=["-m", "pytest_autoresearch", "mcp", "-C", str(project.root), *flags],
            env=dict(os.environ),
        )
        async with Client(server) as client:
            await conversation(client)

    asyncio.run(connect())


def test_a_whole_session_through_the_sdks_client(project):
    progress = []

    async def on_progress(step, _total, _message):
        progress.append(step)

    async def conversation(client):
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return result.structured_content

        async def error(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error
            return result.content[0].text

        tools = (await client.list_tools()).tools
        assert {tool.name: set(tool.input_schema["properties"]) for tool in tools} == {
            "init_experiment": {"goal", "benchmarks", "metric_name", "direction"},
            "run_experiment": {"description", "asi"},
            "await_experiment": set(),
            "log_experiment": {"run", "learned", "asi", "ideas"},
            "autoresearch_status": set(),
            "profile": {"keyword"},
            "compare": {"base", "candidate", "keyword", "why"},
        }
        assert "init_experiment" in await error("autoresearch_status")
        assert "faster work" in (await call("init_experiment", goal="faster work"))["brief"]

        project.write({"lib.py": WRONG})
        assert (await call("run_experiment", description="triple"))["status"] == "checks_failed"
        hint = {"next_action_hint": "keep the factor"}
        await call("log_experiment", learned="tests check it", asi=hint, ideas=["spin less"])
        assert "no run 9" in await error("log_experiment", run=9, learned="x")

        # Slow enough to be seen in more than one phase.
        project.write({"lib.py": "import time; time.sleep(0.6)" + FASTER})
        arguments = {"description": "spin less"}
        kept = await client.call_tool("run_experiment", arguments, progress_callback=on_progress)
        assert kept.structured_content["candidate"] == project.head

        project.write({"tests/test_lib.py": ""})
        assert "referee_changed" in await error("run_experiment", description="no tests")
        status = await call("autoresearch_status")
        assert status["best"] < status["baseline"]
        assert "tests check it" in status["brief"]

    converse(project, conversation)
    assert [run["status"] for run in project.runs] == ["keep", "checks_failed", "keep"]
    assert project.read(".auto/ideas.md") == "- spin less\n- keep the factor\n"
    assert len(progress) > 1
    assert progress == sorted(set(progress))


def test_cancelling_a_run_ends_its_processes_and_keeps_the_edit(project):
    session = with_session(project)
    flag = session.root.parent / "pid"
    hangs = library(
        top=f"import os, time\nos.symlink(str(os.getpid()), {str(flag)!r})\ntime.sleep(600)"
    )
    session.write({"lib.py": hangs})

    async def conversation(client):
        call = asyncio.ensure_future(client.call_tool("run_experiment", {"description": "hang"}))
        await asyncio.to_thread(wait_until, flag.is_symlink)
        call.cancel()
        await asyncio.to_thread(wait_until, lambda: not is_running(int(os.readlink(flag))))
        assert not (await client.call_tool("autoresearch_status")).is_error

    converse(session, conversation)
    assert session.read("lib.py") == hangs


def test_a_long_run_returns_in_time_and_is_polled_to_its_verdict(project):
    session, gate = with_session(project), project.root.parent / "open"
    waits = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.02)\n"
    session.write({"lib.py": waits + FASTER})

    async def conversation(client):
        result = await client.call_tool("run_experiment", {"description": "slow to judge"})
        assert result.structured_content["status"] == "running"
        assert (await client.call_tool("run_experiment", {"description": "another"})).is_error
        gate.touch()
        while result.structured_content["status"] == "running":
            result = await client.call_tool("await_experiment")
        assert result.structured_content["candidate"] == session.head

    converse(session, conversation, "--call-seconds=0.3")
