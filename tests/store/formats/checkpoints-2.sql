PRAGMA journal_mode = WAL;
PRAGMA user_version = 2;
CREATE TABLE threads (
            key INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            listed INTEGER NOT NULL,
            archived INTEGER NOT NULL,
            created_ms INTEGER NOT NULL,
            updated_ms INTEGER NOT NULL,
            recency_ms INTEGER NOT NULL,
            name TEXT,
            preview TEXT NOT NULL,
            cwd TEXT NOT NULL,
            provider TEXT NOT NULL,
            model TEXT NOT NULL,
            source TEXT NOT NULL,
            forked_from TEXT,
            git_info TEXT
        );
CREATE INDEX threads_by_creation ON threads (listed, archived, created_ms);
CREATE INDEX threads_by_update ON threads (listed, archived, updated_ms);
CREATE INDEX threads_by_recency ON threads (listed, archived, recency_ms);
CREATE TABLE entries (
            id INTEGER PRIMARY KEY,
            thread INTEGER NOT NULL,
            position INTEGER NOT NULL,
            kind TEXT NOT NULL,
            turn TEXT,
            text TEXT,
            data BLOB NOT NULL
        );
CREATE UNIQUE INDEX entries_by_position ON entries (thread, position);
CREATE INDEX entries_by_kind ON entries (thread, kind, position);
CREATE INDEX entries_by_turn ON entries (thread, turn, kind, position);
CREATE VIRTUAL TABLE search USING fts5 (
            text, content = entries, content_rowid = id, tokenize = trigram
        );
CREATE TRIGGER index_added AFTER INSERT ON entries WHEN new.text NOTNULL BEGIN
            INSERT INTO search (rowid, text) VALUES (new.id, new.text);
        END;
CREATE TRIGGER index_changed AFTER UPDATE ON entries WHEN old.text IS NOT new.text BEGIN
            INSERT INTO search (search, rowid, text)
                SELECT 'delete', old.id, old.text WHERE old.text NOTNULL;
            INSERT INTO search (rowid, text) SELECT new.id, new.text WHERE new.text NOTNULL;
        END;
CREATE TRIGGER index_removed AFTER DELETE ON entries WHEN old.text NOTNULL BEGIN
            INSERT INTO search (search, rowid, text) VALUES ('delete', old.id, old.text);
        END;
INSERT INTO threads VALUES (1,'01a2cfaf-cba7-79b0-b4c0-6c4919d5410e',1,0,1798780734375,1798780735465,1798780735343,NULL,'Change things.','/gone/workspace','scripted','gpt-5.5','vscode',NULL,NULL);
INSERT INTO entries VALUES (1,1,1,'settings',NULL,NULL,CAST('{"cwd":"/gone/workspace","workspaceRoots":[],"provider":"scripted","model":"gpt-5.5","effort":null,"summary":null,"serviceTier":null,"approvalPolicy":"on-request","reviewer":"user","sandbox":{"type":"workspaceWrite","writableRoots":[],"networkAccess":false,"excludeTmpdirEnvVar":false,"excludeSlashTmp":false},"permissionProfile":null,"mode":"default","modeInstructions":null,"baseInstructions":null,"developerInstructions":null,"dynamicTools":[],"hasEnvironment":true,"disabledFeatures":[]}' AS BLOB));
INSERT INTO entries VALUES (2,1,2,'opened',NULL,NULL,CAST('{"by":"01a2cfaf-cba7-7caf-a92d-5f32c7ea4f14"}' AS BLOB));
INSERT INTO entries VALUES (3,1,3,'turn','01a2cfaf-cbea-7939-9c5a-0ee7c1011556',NULL,CAST('{"id":"01a2cfaf-cbea-7939-9c5a-0ee7c1011556","items":[],"itemsView":"notLoaded","status":"completed","error":null,"startedAt":1798780734,"completedAt":1798780735,"durationMs":890}' AS BLOB));
INSERT INTO entries VALUES (4,1,9,'item','01a2cfaf-cbea-7939-9c5a-0ee7c1011556','Change things.',CAST('{"turnId":"01a2cfaf-cbea-7939-9c5a-0ee7c1011556","item":{"type":"userMessage","id":"01a2cfaf-cbd9-7076-9137-e0ef65069ad3","clientId":null,"content":[{"type":"text","text":"Change things.","text_elements":[]}]},"startedAtMs":1798780734449,"completedAtMs":1798780734449}' AS BLOB));
INSERT INTO entries VALUES (5,1,5,'queued',NULL,NULL,CAST('{"item":{"type":"message","role":"user","content":[{"type":"text","text":"Change things."}],"id":null,"phase":null},"topic":"request","turn":"01a2cfaf-cbea-7939-9c5a-0ee7c1011556"}' AS BLOB));
INSERT INTO entries VALUES (6,1,6,'head',NULL,NULL,CAST('{"provider":"scripted","model":"gpt-5.5","instructions":"You are Treadle, a coding …","tools":[{"type":"function","name":"exec_command","description":"Runs a shell command. Retu…","parameters":{"type":"object","properties":{"cmd":{"type":"string","description":"The command line."},"workdir":{"type":"string","description":"Default: the working directory."},"tty":{"type":"boolean","description":"Give it a terminal, to type into. Otherwise stdin is closed."},"yield_time_ms":{"type":"number","minimum":0,"description":"Default: 10000. Raise it for a long job."},"max_output_tokens":{"type":"integer","exclusiveMinimum":0,"description":"Longer output loses its middle."},"writable":{"type":"array","items":{"type":"string"},"maxItems":16,"description":"Ask to also write these folders, or \".git\"."},"host_ports":{"type":"array","items":{"type":"integer"},"maxItems":16,"description":"Ask to reach these ports of the user''s localhost."},"sandbox_permissions":{"enum":["use_default","require_escalated"],"type":"string"},"justification":{"type":"string","description":"When you ask for more: why, for the user."},"prefix_rule":{"type":"array","items":{"type":"string"},"description":"When you ask: first words to allow from now on, as in [\"npm\", \"test\"]."}},"required":["cmd"]}},{"type":"function","name":"write_stdin","description":"Types into a running command, or just waits for it, and returns its new output. It returns as soon as the command exits.","parameters":{"type":"object","properties":{"session_id":{"type":"integer","description":"From exec_command."},"chars":{"type":"string","description":"What to type. Empty only waits; \\u0003 interrupts."},"yield_time_ms":{"type":"number","minimum":0,"description":"Default: 1000 after typing, or else 30000."},"max_output_tokens":{"type":"integer","exclusiveMinimum":0,"description":"Longer output loses its middle."}},"required":["session_id"]}},{"type":"custom","name":"apply_patch","description":"Create, edit or delete fil…","grammar":"start: \"*** Begin Patch\\n\"…"},{"type":"function","name":"update_plan","description":"Show the user your plan for a long task. Send the whole list each time.","parameters":{"type":"object","properties":{"plan":{"type":"array","items":{"type":"object","properties":{"step":{"type":"string"},"status":{"enum":["pending","in_progress","completed"],"type":"string"}},"required":["step","status"]}},"explanation":{"type":"string"}},"required":["plan"]}},{"type":"function","name":"view_image","description":"Look at a PNG, JPEG, GIF or WebP file.","parameters":{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}},{"type":"function","name":"request_user_input","description":"In plan mode only: ask the…","parameters":{"type":"object","properties":{"questions":{"type":"array","items":{"type":"object","properties":{"id":{"type":"string"},"header":{"type":"string","description":"A word or two."},"question":{"type":"string"},"options":{"type":"array","items":{"type":"object","properties":{"label":{"type":"string"},"description":{"type":"string"}},"required":["label"]},"description":"2-4, the best one first."}},"required":["id","header","question"]},"minItems":1}},"required":["questions"]}},{"type":"web_search","name":"web_search","live":false}],"cache_key":"01a2cfaf-cba7-79b0-b4c0-6c4919d5410e","withheld":[],"configuration":{"type":"configuration","effort":null,"output_schema":null}}' AS BLOB));
INSERT INTO entries VALUES (7,1,7,'model',NULL,NULL,CAST('{"item":{"type":"message","role":"developer","content":[{"type":"text","text":"<permissions instructions>…"}],"id":null,"phase":null},"topic":"permissions","turn":null}' AS BLOB));
INSERT INTO entries VALUES (8,1,8,'model',NULL,NULL,CAST('{"item":{"type":"message","role":"user","content":[{"type":"text","text":"<environment_context>\n  <c…"}],"id":null,"phase":null},"topic":"environment","turn":null}' AS BLOB));
INSERT INTO entries VALUES (9,1,10,'delivered',NULL,NULL,CAST('{}' AS BLOB));
INSERT INTO entries VALUES (10,1,11,'model',NULL,NULL,CAST('{"item":{"type":"call","call_id":"call_11809e74eb184e92","name":"apply_patch","arguments":"*** Begin Patch\n*** Update File: kept.txt\n@@\n-one\n+two\n*** End Patch\n","custom":true},"topic":null,"turn":null}' AS BLOB));
INSERT INTO entries VALUES (11,1,12,'usage','01a2cfaf-cbea-7939-9c5a-0ee7c1011556',NULL,CAST('{"total":{"totalTokens":2271,"inputTokens":2261,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":10,"reasoningOutputTokens":0},"last":{"totalTokens":2271,"inputTokens":2261,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":10,"reasoningOutputTokens":0},"modelContextWindow":272000,"measuresHistory":true}' AS BLOB));
INSERT INTO entries VALUES (12,1,13,'item','01a2cfaf-cbea-7939-9c5a-0ee7c1011556',NULL,CAST('{"turnId":"01a2cfaf-cbea-7939-9c5a-0ee7c1011556","item":{"type":"fileChange","id":"call_11809e74eb184e92","changes":[{"path":"/gone/workspace/kept.txt","kind":{"type":"update","move_path":null},"diff":"@@ -1 +1 @@\n-one\n+two\n"}],"status":"completed"},"startedAtMs":1798780735126,"completedAtMs":1798780735152}' AS BLOB));
INSERT INTO entries VALUES (13,1,14,'model',NULL,NULL,CAST('{"item":{"type":"output","call_id":"call_11809e74eb184e92","content":[{"type":"text","text":"Success. Updated the following files:\nM kept.txt\n"}],"custom":true,"failed":false},"topic":null,"turn":null}' AS BLOB));
INSERT INTO entries VALUES (14,1,15,'model',NULL,NULL,CAST('{"item":{"type":"call","call_id":"call_e66db5643aa146b9","name":"exec_command","arguments":"{\"cmd\": \"rm gone.txt; mkdir new; echo made > new/made.txt\"}","custom":false},"topic":null,"turn":null}' AS BLOB));
INSERT INTO entries VALUES (15,1,16,'usage','01a2cfaf-cbea-7939-9c5a-0ee7c1011556',NULL,CAST('{"total":{"totalTokens":4617,"inputTokens":4597,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":20,"reasoningOutputTokens":0},"last":{"totalTokens":2346,"inputTokens":2336,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":10,"reasoningOutputTokens":0},"modelContextWindow":272000,"measuresHistory":true}' AS BLOB));
INSERT INTO entries VALUES (16,1,17,'item','01a2cfaf-cbea-7939-9c5a-0ee7c1011556',NULL,CAST('{"turnId":"01a2cfaf-cbea-7939-9c5a-0ee7c1011556","item":{"type":"commandExecution","id":"call_e66db5643aa146b9","command":"/bin/bash -c ''rm gone.txt; mkdir new; echo made > new/made.txt''","cwd":"/gone/workspace","processId":"43354","source":"unifiedExecStartup","status":"completed","commandActions":[{"type":"unknown","command":"rm gone.txt; mkdir new; echo made > new/made.txt"}],"aggregatedOutput":null,"exitCode":0,"durationMs":138},"startedAtMs":1798780735166,"completedAtMs":1798780735309}' AS BLOB));
INSERT INTO entries VALUES (17,1,18,'model',NULL,NULL,CAST('{"item":{"type":"output","call_id":"call_e66db5643aa146b9","content":[{"type":"text","text":"Process exited with code 0\nOutput:\n"}],"custom":false,"failed":false},"topic":null,"turn":null}' AS BLOB));
INSERT INTO entries VALUES (18,1,19,'item','01a2cfaf-cbea-7939-9c5a-0ee7c1011556','Done.',CAST('{"turnId":"01a2cfaf-cbea-7939-9c5a-0ee7c1011556","item":{"type":"agentMessage","id":"msg_d23210bca37943fa","text":"Done.","phase":null},"startedAtMs":1798780735325,"completedAtMs":1798780735326}' AS BLOB));
INSERT INTO entries VALUES (19,1,20,'model',NULL,NULL,CAST('{"item":{"type":"message","role":"assistant","content":[{"type":"text","text":"Done."}],"id":"msg_d23210bca37943fa","phase":null},"topic":null,"turn":null}' AS BLOB));
INSERT INTO entries VALUES (20,1,21,'usage','01a2cfaf-cbea-7939-9c5a-0ee7c1011556',NULL,CAST('{"total":{"totalTokens":7032,"inputTokens":7002,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":30,"reasoningOutputTokens":0},"last":{"totalTokens":2415,"inputTokens":2405,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":10,"reasoningOutputTokens":0},"modelContextWindow":272000,"measuresHistory":true}' AS BLOB));
INSERT INTO entries VALUES (21,1,22,'turn','01a2cfaf-cf6f-782f-a41b-e1b52e370f5f',NULL,CAST('{"id":"01a2cfaf-cf6f-782f-a41b-e1b52e370f5f","items":[],"itemsView":"notLoaded","status":"completed","error":null,"startedAt":1798780735,"completedAt":1798780735,"durationMs":122}' AS BLOB));
INSERT INTO entries VALUES (22,1,25,'item','01a2cfaf-cf6f-782f-a41b-e1b52e370f5f','Add one more.',CAST('{"turnId":"01a2cfaf-cf6f-782f-a41b-e1b52e370f5f","item":{"type":"userMessage","id":"01a2cfaf-cf6a-7eed-8924-ad88d7db97fa","clientId":null,"content":[{"type":"text","text":"Add one more.","text_elements":[]}]},"startedAtMs":1798780735343,"completedAtMs":1798780735343}' AS BLOB));
INSERT INTO entries VALUES (23,1,24,'queued',NULL,NULL,CAST('{"item":{"type":"message","role":"user","content":[{"type":"text","text":"Add one more."}],"id":null,"phase":null},"topic":"request","turn":"01a2cfaf-cf6f-782f-a41b-e1b52e370f5f"}' AS BLOB));
INSERT INTO entries VALUES (24,1,26,'delivered',NULL,NULL,CAST('{}' AS BLOB));
INSERT INTO entries VALUES (25,1,27,'model',NULL,NULL,CAST('{"item":{"type":"call","call_id":"call_a9ff5b582e164f73","name":"apply_patch","arguments":"*** Begin Patch\n*** Add File: undone.txt\n+undone\n*** End Patch\n","custom":true},"topic":null,"turn":null}' AS BLOB));
INSERT INTO entries VALUES (26,1,28,'usage','01a2cfaf-cf6f-782f-a41b-e1b52e370f5f',NULL,CAST('{"total":{"totalTokens":9483,"inputTokens":9443,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":40,"reasoningOutputTokens":0},"last":{"totalTokens":2451,"inputTokens":2441,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":10,"reasoningOutputTokens":0},"modelContextWindow":272000,"measuresHistory":true}' AS BLOB));
INSERT INTO entries VALUES (27,1,29,'item','01a2cfaf-cf6f-782f-a41b-e1b52e370f5f',NULL,CAST('{"turnId":"01a2cfaf-cf6f-782f-a41b-e1b52e370f5f","item":{"type":"fileChange","id":"call_a9ff5b582e164f73","changes":[{"path":"/gone/workspace/undone.txt","kind":{"type":"add"},"diff":"undone\n"}],"status":"completed"},"startedAtMs":1798780735380,"completedAtMs":1798780735446}' AS BLOB));
INSERT INTO entries VALUES (28,1,30,'model',NULL,NULL,CAST('{"item":{"type":"output","call_id":"call_a9ff5b582e164f73","content":[{"type":"text","text":"Success. Updated the following files:\nA undone.txt\n"}],"custom":true,"failed":false},"topic":null,"turn":null}' AS BLOB));
INSERT INTO entries VALUES (29,1,31,'item','01a2cfaf-cf6f-782f-a41b-e1b52e370f5f','Done.',CAST('{"turnId":"01a2cfaf-cf6f-782f-a41b-e1b52e370f5f","item":{"type":"agentMessage","id":"msg_26f985360b22449d","text":"Done.","phase":null},"startedAtMs":1798780735459,"completedAtMs":1798780735460}' AS BLOB));
INSERT INTO entries VALUES (30,1,32,'model',NULL,NULL,CAST('{"item":{"type":"message","role":"assistant","content":[{"type":"text","text":"Done."}],"id":"msg_26f985360b22449d","phase":null},"topic":null,"turn":null}' AS BLOB));
INSERT INTO entries VALUES (31,1,33,'usage','01a2cfaf-cf6f-782f-a41b-e1b52e370f5f',NULL,CAST('{"total":{"totalTokens":12008,"inputTokens":11958,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":50,"reasoningOutputTokens":0},"last":{"totalTokens":2525,"inputTokens":2515,"cachedInputTokens":0,"cacheWriteInputTokens":0,"outputTokens":10,"reasoningOutputTokens":0},"modelContextWindow":272000,"measuresHistory":true}' AS BLOB));
INSERT INTO entries VALUES (32,1,34,'queued',NULL,NULL,CAST('{"item":{"type":"message","role":"user","content":[{"type":"text","text":"<user_action>\nThe user und…"}],"id":null,"phase":null},"topic":null,"turn":null}' AS BLOB));
