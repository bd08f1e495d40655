# A manager assigns each task and reviews each result. The guide is written to guide.md.
#   orchestrator run examples/documentation_team/team.yaml -i file=orchestrator/core/definitions/placeholders.py
kind: crew
name: documentation-team
model: openai:gpt-5.4-mini
process: hierarchical
review: {max_iterations: 2, on_exhausted: accept}
agents:
  lead:
    role: manager
    goal: Ship a guide that is correct and short
  reader:
    role: researcher
    capabilities: [python, api]
    tools: ["source_tools:outline"]
  coder:
    role: developer
    capabilities: [examples]
    tools: ["source_tools:outline"]
  author:
    role: writer
    capabilities: [guides, markdown]
tasks:
  api:
    description: "List the public API of {file}, with one line on each name."
    tools: [outline]
    async_execution: true
    priority: high
  examples:
    description: "Write two short usage examples for {file}."
    tools: [outline]
    async_execution: true
  guide:
    description: Write a guide from the API list and the examples.
    expected_output: One page of Markdown
    dependencies: [api, examples]
    output_file: guide.md
