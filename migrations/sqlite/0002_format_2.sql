-- The PostgreSQL migration of the same name explains these changes. The two differ only in dialect.

ALTER TABLE plans ADD body_format integer NOT NULL DEFAULT 1;

ALTER TABLE deployments ADD holds text;
ALTER TABLE deployments ADD set_aside text;
ALTER TABLE deployments ADD unfit_owners text;  -- if only these owners are known to be unable, others take it up
ALTER TABLE deployments ADD is_behind boolean NOT NULL DEFAULT FALSE;
ALTER TABLE deployments ADD abandoned boolean NOT NULL DEFAULT FALSE;
ALTER TABLE deployments ADD retention integer;
ALTER TABLE deployments ADD waiting_node text;
ALTER TABLE deployments ADD waiting_kind text;

DROP INDEX deployments_by_request;
CREATE UNIQUE INDEX deployments_by_request ON deployments (task_uuid, simulated) WHERE origin <> 'run';

ALTER TABLE nodes ADD running_on integer;
ALTER TABLE nodes ADD running_as text;

ALTER TABLE commands ADD hold text;
ALTER TABLE commands ADD key text;
CREATE UNIQUE INDEX commands_by_key ON commands (deployment_id, key) WHERE key IS NOT NULL;

DROP INDEX claims_by_node;
CREATE INDEX claims_by_node ON claims (uid, address, arrival);

CREATE TABLE new_strays (
    deployment_id blob NOT NULL,
    number        integer NOT NULL,
    uid           text NOT NULL,
    record        text NOT NULL,
    PRIMARY KEY (deployment_id, number, uid)
);
INSERT INTO new_strays SELECT * FROM strays;
DROP TABLE strays;
ALTER TABLE new_strays RENAME TO strays;

CREATE TABLE blobs (
    digest text PRIMARY KEY,
    uses   integer NOT NULL
);

CREATE TABLE blob_pieces (
    digest text NOT NULL,
    number integer NOT NULL,
    body   blob NOT NULL,
    PRIMARY KEY (digest, number)
);

CREATE TABLE blob_uses (
    deployment_id blob NOT NULL,
    digest        text NOT NULL,
    PRIMARY KEY (digest, deployment_id)
);

-- The keys that encrypt plans, journals, output and files, each wrapped by a master key that is not in the database.
CREATE TABLE data_keys (
    owner   text PRIMARY KEY,                   -- a deployment's id, or `shared` for files and parked messages
    master  text NOT NULL,
    wrapped blob NOT NULL
);

ALTER TABLE deployments ADD is_check boolean NOT NULL DEFAULT FALSE; -- it is a playbook in check mode
