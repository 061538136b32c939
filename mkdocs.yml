site_name: Agent Pipeline
site_description: LLM agents as a pipeline of small layers
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., providers]
          options:
            heading_level: 2
            show_source: false
            show_bases: true
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_root_toc_entry: false
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
not_in_nav: /reference/*
nav:
  - Tutorial: index.md
  - Agents:
      - agents.md
      - streaming.md
      - scripts.md
      - tools.md
      - usage.md
      - middleware.md
      - multi-agent.md
      - web.md
      - testing.md
      - telemetry.md
      - subclassing.md
      - architecture.md
  - Models:
      - clients.md
      - model-rules.md
      - hosted-tools.md
      - bedrock.md
      - vertex.md
      - multimodal.md
      - local-model.md
  - OpenAPI:
      - openapi.md
      - openapi-large-apis.md
      - openapi-requests.md
      - openapi-authentication.md
      - openapi-documents.md
  - Sessions:
      - sessions.md
      - state.md
      - approvals.md
      - compaction.md
      - deployment.md
      - storage-format.md
  - Context:
      - context-providers.md
      - rag.md
      - documents.md
      - memory.md
      - tool-search.md
      - code-mode.md
      - indexes.md
  - Other agents:
      - remote-agents.md
      - a2a.md
      - mcp.md
      - mcp-login.md
      - mcp-server.md
      - mcp-conformance.md
      - github-copilot.md
      - copilot-studio.md
  - Look-up:
      - cli.md
      - troubleshooting.md
      - faults.md
      - performance.md
      - quality.md
      - migrating.md
      - reference.md
