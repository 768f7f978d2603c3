#!/usr/bin/env node
// Starts the binary of the optional dependency that npm chose for this machine.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");

// The exit code of an audit that could not be done.
const INCOMPLETE = 3;

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(INCOMPLETE);
}

/** @returns {string} */
function binary() {
  const name = `mcpgate-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/${process.platform === "win32" ? "mcpgate.exe" : "mcpgate"}`);
  } catch {
    return fail(
      `the package ${name} is not installed: either optional dependencies were left out, or mcpgate has no build for this machine`,
    );
  }
}

const child = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });
// A terminal sends Ctrl-C to both processes, and a second one would cost the report.
process.on("SIGINT", () => process.stdin.isTTY || child.kill("SIGINT"));
process.on("SIGTERM", () => child.kill("SIGTERM"));
process.on("SIGHUP", () => child.kill("SIGHUP"));
child.on("error", (error) => fail(`cannot start mcpgate: ${error.message}`));
child.on("exit", (code, signal) => {
  process.exit(signal === null ? code : 128 + constants.signals[signal]);
});
