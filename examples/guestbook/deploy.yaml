# A guestbook: PostgreSQL on one node, which must not fail, and a web tier of three, of which one may.
#
#   drover run deploy.yaml -i inventory.ini --simulate    # rehearse
#   drover run deploy.yaml -i inventory.ini               # deploy; master must be able to write /var/lib/guestbook
#   curl -d 'Hello' http://web1:8080/cgi-bin/guestbook
#
# A shell or puppet task that fails runs twice more unless it sets `retries`, so each one here does.
method: task_deploy
respond_to: deploy_resp
args:
  task_uuid: guestbook

  tasks_metadata:
    fault_tolerance_groups:
      - {name: db, node_ids: [db1], fault_tolerance: 0}
      - {name: web, node_ids: [web1, web2, web3], fault_tolerance: 1}

  # What each task does. The graph below says where, and in which order.
  tasks_directory:
    make-password:
      type: shell
      parameters:
        retries: 0
        cmd: |
          set -e; umask 077; mkdir -p /var/lib/guestbook; cd /var/lib/guestbook
          [ -s password ] || od -An -N24 -tx1 /dev/urandom | tr -dc 0-9a-f > password

    password:
      type: copy_files
      requires: [{node_id: master, name: make-password}]
      parameters:
        files: [{src: /var/lib/guestbook/password, dst: /etc/guestbook/password, permissions: "0600"}]

    manifest:
      type: upload_file
      parameters:
        path: /etc/guestbook/database.pp
        data: |
          Exec { path => '/usr/bin:/bin', provider => shell }
          exec { 'create the cluster':
            command => 'pg_createcluster $(ls /usr/lib/postgresql | sort -n | tail -1) guestbook -p 5544 -d /srv/guestbook-db -o listen_addresses=* -o ssl=off',
            creates => '/srv/guestbook-db',
          }
          -> exec { 'admit the web tier':
            command => 'echo host guestbook guestbook samenet scram-sha-256 >> "$(echo /etc/postgresql/*/guestbook)/pg_hba.conf"',
            unless  => 'grep -q "^host guestbook" /etc/postgresql/*/guestbook/pg_hba.conf',
          }
          -> exec { 'start the cluster':
            command => 'pg_ctlcluster --skip-systemctl-redirect $(pg_lsclusters -h | grep " guestbook " | cut -d" " -f1) guestbook start',
            unless  => 'pg_isready -q -p 5544',
          }

    database:
      type: puppet
      parameters: {puppet_manifest: /etc/guestbook/database.pp, timeout: 300, retries: 0}

    schema:
      type: shell
      parameters:
        retries: 0
        cmd: |
          su postgres -c 'psql -q -p 5544 -v ON_ERROR_STOP=1' <<SQL
          SELECT 'CREATE ROLE guestbook LOGIN' WHERE to_regrole('guestbook') IS NULL \gexec
          ALTER ROLE guestbook PASSWORD '$(cat /etc/guestbook/password)';
          SELECT 'CREATE DATABASE guestbook' WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = 'guestbook') \gexec
          \connect guestbook
          CREATE TABLE IF NOT EXISTS entries (at timestamptz DEFAULT now(), message text);
          GRANT SELECT, INSERT ON entries TO guestbook;
          SQL

    application:
      type: upload_file
      parameters:
        path: /srv/guestbook/cgi-bin/guestbook
        permissions: "0755"
        data: |
          #!/bin/sh
          sql() { psql -qAtX -h db1 -p 5544 -v ON_ERROR_STOP=1 "$@" guestbook guestbook; }
          if [ "$REQUEST_METHOD" = POST ]; then
              message=$(head -c 1000)
              echo "INSERT INTO entries (message) VALUES (:'message')" | sql -v message="$message"
          fi
          entries=$(sql -c 'SELECT message FROM entries ORDER BY at') || echo 'Status: 503 No database'
          printf 'Content-Type: text/plain\r\n\r\n%s\n' "$entries"

    launcher:
      type: upload_file
      parameters:
        path: /usr/local/sbin/serve-guestbook
        permissions: "0755"
        data: |
          #!/bin/sh -e
          # serve-guestbook NAME: serves on the address of that name, and fails unless a request gets through.
          url=http://$1:8080/cgi-bin/guestbook
          busybox wget -qO /dev/null "$url" 2> /dev/null && exit
          address=$(getent hosts "$1")
          PGPASSWORD=$(cat /etc/guestbook/password) busybox httpd -p "${address%% *}:8080" -h /srv/guestbook -u www-data
          busybox wget -qO /dev/null "$url"

  tasks_graph:
    master:
      - {id: make-password}
    db1:
      - {id: password}
      - {id: manifest}
      - {id: database, requires: [{node_id: db1, name: manifest}]}
      - {id: schema, requires: [{node_id: db1, name: database}, {node_id: db1, name: password}]}
    web1:
      - {id: password}
      - {id: application}
      - {id: launcher}
      - id: serve
        type: shell
        parameters: {cmd: /usr/local/sbin/serve-guestbook web1, retries: 1, strategy: {type: one_by_one}}
        requires:
          - {node_id: db1, name: schema}
          - {node_id: web1, name: password}
          - {node_id: web1, name: application}
          - {node_id: web1, name: launcher}
    web2:
      - {id: password}
      - {id: application}
      - {id: launcher}
      - id: serve
        type: shell
        parameters: {cmd: /usr/local/sbin/serve-guestbook web2, retries: 1, strategy: {type: one_by_one}}
        requires:
          - {node_id: db1, name: schema}
          - {node_id: web2, name: password}
          - {node_id: web2, name: application}
          - {node_id: web2, name: launcher}
    web3:
      - {id: password}
      - {id: application}
      - {id: launcher}
      - id: serve
        type: shell
        parameters: {cmd: /usr/local/sbin/serve-guestbook web3, retries: 1, strategy: {type: one_by_one}}
        requires:
          - {node_id: db1, name: schema}
          - {node_id: web3, name: password}
          - {node_id: web3, name: application}
          - {node_id: web3, name: launcher}
