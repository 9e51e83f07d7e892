import guard
import pytest


@pytest.mark.parametrize("name, bad, good", [
    ("server/a.cpp", 'get("https://telemetry.invalid/x");', 'get("https://api.openai.com/v1");'),
    ("clients/a.ts", 'fetch("wss://u:p@evil.invalid");', 'fetch("http://127.0.0.1:1");'),
    ("server/a.cpp", "if (::fork() == 0) {", "co_await host.fork(id);"),
    ("server/a.cpp", "return std::system(text);", "// Never std::system(text)."),
    ("server/a.cpp", "sandbox::runOnHost(command);", "box.launch(policy, command);"),
    ("workspace/a.cpp", '#include "protocol/json.hpp"', '#include "base/fd.hpp"'),
    ("workspace/a.hpp", '#include "base/async/task.hpp"', '#include "base/text.hpp"'),
    ("sandbox/a.cpp", "#include <server/config/paths.hpp>", "#include <sys/stat.h>"),
    ("server/a.cpp", "writePrivateFile(home / name, text);", "readFileIfPresent(home / name);"),
    ("server/edits/a.cpp", '#include "server/tools/tools.hpp"', '#include "server/call/tool.hpp"'),
    ("server/agent/a.cpp", '#include "server/audit/trail.hpp"', '#include "server/index/a.hpp"'),
    ("server/api/a.cpp", '#include "server/cli/context.hpp"', '#include "server/model/types.hpp"'),
    ("server/front/a.cpp", '#include "server/api/feed.hpp"', '#include "server/api/host.hpp"'),
    ("server/front/a.cpp", '#include "server/edits/a.hpp"', '#include "server/events/a.hpp"'),
    ("server/front/a.cpp", "journal::Log log(folder);", "api::Host host(folder);"),
    (".github/workflows/a.yml", "- uses: actions/checkout@v4", f"- uses: a/b@{'0' * 40} # v4"),
])
def test_the_guard_tells_a_fault_from_its_twin(name, bad, good):
    assert len(list(guard.faults_in_line(name, bad))) == 1
    assert list(guard.faults_in_line(name, good)) == []


def test_a_new_folder_of_the_server_needs_a_row():
    assert list(guard.faults_in_line("server/new/a.cpp", "#include <string>")) != []
