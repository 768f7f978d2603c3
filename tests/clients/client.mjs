// Drives a server with the official TypeScript client: `client.mjs URL` or `client.mjs COMMAND...`.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const SLOW = "trigger-long-running-operation";
const [command, ...args] = process.argv.slice(2);
const isHttp = command.includes("://");

const client = new Client(
  { name: "test", version: "1.0.0" },
  {
    capabilities: { sampling: {}, elicitation: { form: {} }, roots: {} },
    versionNegotiation: { mode: isHttp ? "auto" : "legacy" },
  },
);
client.setRequestHandler("sampling/createMessage", () => ({
  role: "assistant",
  content: { type: "text", text: "sampled" },
  model: "none",
}));
client.setRequestHandler("elicitation/create", () => ({
  action: "accept",
  content: { name: "elicited" },
}));
client.setRequestHandler("roots/list", () => ({ roots: [{ uri: "file:///rooted" }] }));
await client.connect(
  isHttp
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args }),
);

const call = (name, values, options) =>
  client.callTool({ name, arguments: values }, options).then(
    (result) => result.content.map((item) => item.text).join(" "),
    (error) => error.data?.reason ?? String(error),
  );

const seen = { progress: [], version: client.getNegotiatedProtocolVersion() };
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.echo = await call("echo", { message: "héllo" });
seen.hidden = await call("get-env", {});
await call(SLOW, { duration: 0.3, steps: 3 }, { onprogress: (it) => seen.progress.push(it.progress) });
const control = new AbortController();
const onprogress = () => control.abort("enough");
await call(SLOW, { duration: 60, steps: 600 }, { onprogress, signal: control.signal });
seen.sampling = await call("trigger-sampling-request", { prompt: "hi" });
seen.elicitation = await call("trigger-elicitation-request", {});
seen.roots = await call("get-roots-list", {});
const [{ uri }] = (await client.listResources()).resources;
seen.resources = (await client.readResource({ uri })).contents.length;
seen.prompts = (await client.getPrompt({ name: "simple-prompt" })).messages.length;
await client.close();
console.log(JSON.stringify(seen));
