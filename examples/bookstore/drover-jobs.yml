# The reviewed ways to run this repository. docs/guides/from-awx.md sets up a daemon that offers them.
jobs:
  release:
    about: Roll a release out to the web servers, one at a time
    playbook: site.yml
    credentials: [bookstore]
    on_failure: redeploy
    inputs:
      release:
        description: The version, such as 2.0
        required: true
        pattern: '[0-9]+(\.[0-9]+)*'
        label: true
      servers:
        type: hosts
        description: Without it, all of them
        within: web

  drift:
    about: Find the servers whose files differ from the release in group_vars
    playbook: site.yml
    credentials: [bookstore]
    skip_tags: pool # Leaving the pool is a change even on a server that is as it should be.
    check: true
    diff: true
    schedule: {cron: "0 3 * * *", zone: Europe/Berlin}
