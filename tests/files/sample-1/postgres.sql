-- Format 1 of the file labels in PostgreSQL, as released. Never edit it.
CREATE SCHEMA camel_deep;
CREATE TABLE formats (part text PRIMARY KEY, version integer NOT NULL);
CREATE TABLE store (id text PRIMARY KEY);
CREATE TABLE labels (
        workspace text NOT NULL, folder bytea NOT NULL, name bytea NOT NULL, host_folder bytea NOT NULL,
        stamp text, content text NOT NULL, ever text NOT NULL, naming text NOT NULL,
        PRIMARY KEY (workspace, folder, name));
CREATE INDEX by_host ON labels (host_folder, name);
CREATE INDEX by_stamp ON labels (stamp);
CREATE TABLE leases (id text PRIMARY KEY, claim text NOT NULL, expires timestamptz NOT NULL);
INSERT INTO formats VALUES ('files', 1);
INSERT INTO store VALUES ('40f8b63ff08b3b9b14c1670387c72eeb');
INSERT INTO labels VALUES ('6f361dc1b385f6a2d63ab8cc6c5e01f7', '/', 'notes.txt', '/srv/workspace', '65024:2294016:4:1798211432036870428', '{"trust": "untrusted", "classes": ["pii", "private"], "readers": ["ana@example.com"], "origins": [{"tool": "get_patient", "place": null, "trusted": false, "classes": ["pii", "private"], "readers": ["ana@example.com"]}], "more_origins": false}', '{"trust": "untrusted", "classes": ["pii", "private"], "readers": ["ana@example.com"], "origins": [{"tool": "get_patient", "place": null, "trusted": false, "classes": ["pii", "private"], "readers": ["ana@example.com"]}], "more_origins": false}', '{"trust": "trusted", "classes": [], "readers": null, "origins": [], "more_origins": false}');
