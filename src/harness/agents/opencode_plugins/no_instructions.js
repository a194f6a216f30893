// When opencode reads a file, it appends the AGENTS.md of each folder above it. No setting stops that.
export const NoInstructions = async () => ({
  "tool.execute.after": async ({ tool }, result) => {
    if (tool === "read") result.output = result.output.split("\n\n<system-reminder>\n")[0];
  },
});
