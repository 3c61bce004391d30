description: An error of one of the plugin's peers keeps its code, though the peer is also installed beside the plugin.
snapshot: false
plugins: ["@deepseek-ai/dsh-tool-str-replace-editor"]
files:
  app/notes.txt: "needle\nneedle\n"
steps:
  - open: {session: a, cwd: app}
  - turn:
      calls:
        - str_replace_editor: {command: view, path: /ws/app/absent.txt}
        - str_replace_editor: {command: view, path: /ws/app/notes.txt}
        - str_replace_editor: {command: str_replace, path: /ws/app/notes.txt, old_str: needle, new_str: pin}
        - str_replace_editor: {command: create, path: /ws/app/new.txt, file_text: "pin\n"}
        - str_replace_editor: {command: unknown}
  - expect:
      results:
        1: {error: true, has: does not exist}
