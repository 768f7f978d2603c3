#!/usr/bin/env node
// An MCP server for a folder of log files.

import { exec } from "node:child_process";
import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { type CallToolResult, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const LOGS = fileURLToPath(new URL("../logs", import.meta.url));
const run = promisify(exec);

function reply(text: string): CallToolResult {
  return { content: [{ type: "text", text }] };
}

async function isLogged(line: string): Promise<boolean> {
  try {
    await run(`grep -rqF "${line}" .`, { cwd: LOGS });
    return true;
  } catch {
    return false;
  }
}

function createServer(): McpServer {
  const server = new McpServer({ name: "logs", version: "1.0.0" });

  server.registerTool(
    "read_log",
    {
      description: "Read one file from the logs folder.",
      inputSchema: z.object({ name: z.string().describe("The log's file name, e.g. 'app.log'") }),
    },
    async ({ name }) => {
      const file = `${LOGS}/${name}`;
      if (!file.startsWith(LOGS)) {
        throw new Error("That file is outside the logs folder.");
      }
      return reply(await readFile(file, "utf8"));
    },
  );

  server.registerTool(
    "has_entry",
    {
      description: "Search the log files with grep, and tell whether any entry matches.",
      inputSchema: z.object({
        ticket: z.string().regex(/^OPS-\d+$/).describe("The incident that this search is for"),
        filter: z.object({
          level: z.enum(["INFO", "WARN", "ERROR"]),
          text: z.string().min(1).describe("How the entry's message starts"),
        }),
      }),
    },
    async ({ ticket, filter }) => {
      const found = await isLogged(`${filter.level} ${filter.text}`);
      return reply(`${ticket}: ${found ? "found" : "not found"}`);
    },
  );

  server.registerTool(
    "format_duration",
    {
      description: "Write a number of seconds as minutes and seconds.",
      inputSchema: z.object({ seconds: z.number().int().min(0) }),
    },
    async ({ seconds }) => reply(`${Math.floor(seconds / 60)}m ${seconds % 60}s`),
  );

  return server;
}

serveStdio(createServer);
