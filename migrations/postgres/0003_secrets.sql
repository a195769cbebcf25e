-- What a playbook's task says is encrypted, like what it prints. The columns cause, reason, holds and snapshot then keep
-- only drover's own words, for the views and for those who lack the key.
ALTER TABLE attempts ADD sealed_cause text;
ALTER TABLE nodes ADD sealed_cause text;
ALTER TABLE deployments ADD sealed_reasons text;   -- its reason and its holds, as JSON
ALTER TABLE notifications ADD sealed_reasons text;

-- Nothing that its tasks printed or were given is in clear, and its files are named by keyed digests.
ALTER TABLE deployments ADD is_sealed boolean NOT NULL DEFAULT FALSE;
