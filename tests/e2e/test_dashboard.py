import http.client
import json
import signal
import threading
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest
from logs import dashboard, header, run, view, write

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.views.dashboard import Dashboard


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    write(root, header(), run(1, 40, description="first"))
    with dashboard(root) as (url, process):
        yield urlsplit(url), process


def ask(url, path, method="GET", query=None, **headers):
    with closing(http.client.HTTPConnection(url.netloc, timeout=60)) as connection:
        connection.request(
            method, f"{path}?{url.query if query is None else query}", headers=headers
        )
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def test_it_listens_on_loopback_only(served):
    url, process = served
    sockets = psutil.Process(process.pid).net_connections()
    assert [tuple(s.laddr) for s in sockets if s.status == "LISTEN"] == [("127.0.0.1", url.port)]


@pytest.mark.parametrize("path", ["/", "/events", "/runs/1"])
@pytest.mark.parametrize("host", ["site.invalid", "localhost.site.invalid:80", ""])
def test_a_request_under_another_host_name_gets_nothing(served, path, host):
    status, body = ask(served[0], path, Host=host)
    assert (status, "first" in body, served[0].query in body) == (403, False, False)


@pytest.mark.parametrize("path", ["/", "/events", "/runs/1", "/runs/2", "/other"])
@pytest.mark.parametrize("query", ["", "token=", "token=wrong", "token=%ff%C3%A9", "ticket="])
def test_a_request_without_the_token_gets_nothing(served, path, query):
    status, body = ask(served[0], path, query=query)
    assert (status, "first" in body, served[0].query in body) == (403, False, False)


def test_the_address_on_the_browsers_command_line_works_once(tmp_path):
    with Dashboard(SessionFiles.at(tmp_path), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        once = urlsplit(server.url_for_one_visit())
        with closing(http.client.HTTPConnection(once.netloc, timeout=60)) as connection:
            connection.request("GET", f"/?{once.query}")
            target = connection.getresponse().getheader("Location")
        again = ask(once, "/")[0]
        server.shutdown()
    assert (f"http://{once.netloc}{target}", again) == (server.url, 403)
    assert server.token not in once.query


def test_it_answers_under_a_forwarded_port(served):
    status, body = ask(served[0], "/runs/1", Host="localhost:9000")
    assert (status, json.loads(body)["description"]) == (200, "first")


@pytest.mark.parametrize(
    "path", ["/.auto/log.jsonl", "/../gitconfig", "/page.css", "/runs/2", "/runs/x"]
)
def test_it_serves_nothing_else(served, path):
    assert ask(served[0], path)[0] == 404


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_it_is_read_only(served, method):
    assert ask(served[0], "/runs/1", method)[0] == 501


def test_a_port_that_cannot_be_used_is_one_clear_error(served, tmp_path):
    for port in (served[0].port, 70_000):
        done = view(tmp_path, "dashboard", "--no-open", "--port", port)
        assert (done.returncode, f"Cannot listen on port {port}" in done.stderr) == (4, True)


def test_it_stops_cleanly_with_a_browser_still_listening(tmp_path):
    with dashboard(tmp_path) as (url, process):
        connection = http.client.HTTPConnection(url.split("/")[2], timeout=60)
        connection.request("GET", f"/events?{urlsplit(url).query}")
        with connection.getresponse() as events:
            assert events.getheader("Content-Type").startswith("text/event-stream")
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stdout.read()) == (0, "")
