// Loaded before Yarn. Whatever its options say, Yarn runs the generator of an `exec:` dependency and
// prepares a git dependency, and it needs no shell for either.
const programs = require("node:child_process");

for (const name of ["spawn", "spawnSync", "exec", "execSync", "execFile", "execFileSync", "fork"]) {
  Object.defineProperty(programs, name, {
    value() {
      throw new Error("mcpgate starts no program while it fetches");
    },
  });
}
