"""`chat --code`."""

import pexpect

from tests.support.model_server import call

ALL_OFF = """import asyncio
lights = await home_get_all_lights()
await asyncio.gather(*[home_change_light_state(id=light["id"], isOn=False) for light in lights])
len(lights)  # \x1b[2J"""


def arguments_for(lights):
    return ["chat", "Turn all off", "--code", "--model", "openai:test", "--openapi", f"home={lights.document_url}"]


def test_the_code_and_each_of_its_calls_are_shown(cli, model, lights):
    model.script(call("run_python", code=ALL_OFF), "All are off.")
    done = cli(*arguments_for(lights), "--yes")
    assert (done.stdout, model.tool_results()) == ("All are off.\n", [str(len(lights.lights))])
    assert not any(light["isOn"] for light in lights.lights.values())
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["run_python"]
    assert "→ run_python\n    import asyncio\n    lights = await home_get_all_lights()\n" in done.stderr
    assert "len(lights)  # \\u001b[2J\n  → home-get_all_lights {}\n  ← [" in done.stderr
    assert done.stderr.count("  → home-change_light_state") == len(lights.lights)


def test_waiting_calls_are_decided_all_at_once_or_each_in_turn(command, environment, model, lights):
    model.script(call("run_python", code=ALL_OFF), call("run_python", code=ALL_OFF), "All are off.")
    question = f"Allow all {len(lights.lights)}?"
    with pexpect.spawn(command, arguments_for(lights), env=environment, encoding="utf-8", timeout=60) as chat:
        chat.expect_exact(question)
        chat.sendline("e")
        for _ in lights.lights:
            chat.expect_exact("Allow it?")
            chat.sendline("not yet")
        chat.expect_exact(question)
        assert lights.lights[3]["isOn"]
        chat.sendline("y")
        chat.expect_exact("All are off.")
    assert "not yet" in model.tool_results()[0]
    assert not any(light["isOn"] for light in lights.lights.values())
