"""Drives a server with the official Python client: `client.py URL` or `client.py COMMAND...`."""

import json
import sys

import anyio
from mcp import Client, MCPError, StdioServerParameters, types

SLOW = "trigger-long-running-operation"


async def sample(_context, _params):
    content = types.TextContent(type="text", text="sampled")
    return types.CreateMessageResult(role="assistant", content=content, model="none")


async def elicit(_context, _params):
    return types.ElicitResult(action="accept", content={"name": "elicited"})


async def roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///rooted")])


async def main(first, *words):
    server = first if "://" in first else StdioServerParameters(command=first, args=[*words])
    callbacks = {"elicitation_callback": elicit, "list_roots_callback": roots}
    async with Client(server, sampling_callback=sample, **callbacks) as client:

        async def call(name, arguments, progress=None):
            try:
                result = await client.call_tool(name, arguments, progress_callback=progress)
            except MCPError as error:
                return error.error.data["reason"]
            return " ".join(item.text for item in result.content)

        async def note(progress, _total, _message):
            seen["progress"].append(int(progress))

        async def cancel(*_):
            scope.cancel()

        seen = {"progress": [], "version": client.protocol_version}
        seen["echo"] = await call("echo", {"message": "héllo"})
        seen["hidden"] = await call("get-env", {})
        await call(SLOW, {"duration": 0.3, "steps": 3}, note)
        with anyio.CancelScope() as scope:
            await call(SLOW, {"duration": 60, "steps": 600}, cancel)
        seen["sampling"] = await call("trigger-sampling-request", {"prompt": "hi"})
        seen["elicitation"] = await call("trigger-elicitation-request", {})
        seen["roots"] = await call("get-roots-list", {})
        seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        resource = (await client.list_resources()).resources[0]
        seen["resources"] = len((await client.read_resource(str(resource.uri))).contents)
        seen["prompts"] = len((await client.get_prompt("simple-prompt")).messages)
    print(json.dumps(seen))


anyio.run(main, *sys.argv[1:])
