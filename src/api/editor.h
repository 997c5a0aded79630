/* editor.h - a function on view to a tool's pass. Edits are checked against the function as it was
 * shown, and wait until the pass is done with that view. */
#pragma once

#include "api/view.h"
#include "code/edit_rules.h"
#include "passes/pass.h"

typedef struct BlockEdits BlockEdits;

typedef struct Editor {
    View view;
    PassRun *run;
    BlockEdits **blocks; /* by BlockId; each is made when it is first needed */
    EditRules rules;     /* made with the first of those */
} Editor;

/* Each view ends with editor_apply. After that the editor is closed, or shows the function anew. */
void editor_open(Editor *editor, Inspection *inspection, PassRun *run);
void editor_apply(Editor *editor);
void editor_show(Editor *editor);
void editor_close(Editor *editor);

/* Outside a pass, it is a misuse of the API's `function`. */
Editor *view_editor(const View *view, const char *function);
