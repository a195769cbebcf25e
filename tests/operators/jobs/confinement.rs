//! A project's code cannot read what is the daemon's or another project's, under the shipped unit.

use drover_testkit::Host;

use crate::package;

const SETUP: &str = r#"
for name in shop other; do
    adduser --quiet --system --group --home /var/lib/drover-$name drover-$name
    chmod 700 /var/lib/drover-$name
    echo "KEY=the-key-of-$name" > /var/lib/drover/$name.env
    printf '[projects.%s]\ngit = "/srv/%s"\nuser = "drover-%s"\ncredentials = ["%s"]\n' $name $name $name $name
    printf '[credentials.%s]\nenv_file = "/var/lib/drover/%s.env"\n' $name $name
    git -C /srv/$name init --quiet
    git -C /srv/$name add --all
    git -C /srv/$name -c user.name=Tester -c user.email=tester@example.com commit --quiet --message Try
    chown -R drover-$name /srv/$name
    chmod 700 /srv/$name
done >> /etc/drover/drover.toml
systemctl start drover
"#;

/// Prints its account, its capabilities, and each of these that it can open.
const PROBE: &str = r#"#!/bin/sh
daemon=$(pgrep --oldest --exact drover)
[ -n "$daemon" ] || echo the daemon is not seen
for path in /etc/drover/drover.toml /var/lib/drover /var/lib/drover/token /var/lib/drover/secrets.key \
    /var/lib/drover/drover.db /var/lib/drover/other.env /var/lib/drover-other /srv/other \
    /proc/$daemon/environ /proc/$daemon/fd /proc/$daemon/cwd/token; do
    if (: < "$path") 2> /dev/null; then printf '%s ' "$path"; fi
done
env | grep the-key-of-other
echo "$(id -un) $(sed -n 's/^Cap\(Prm\|Eff\|Amb\):\t0*//p' /proc/self/status | tr -d '\n')."
"#;

const PLAYBOOK: &str = r#"
- hosts: localhost
  gather_facts: false
  tasks:
    - shell: |
        echo "filter {{ 'probe' | output_of }}" >> ~/seen
        echo "lookup {{ lookup('pipe', 'probe') }}" >> ~/seen
        echo "task $(probe)" >> ~/seen
        echo "file {{ lookup('file', '/var/lib/drover/token', errors='ignore') | default('', true) }}." >> ~/seen
    - {name: Copy, copy: {src: /var/lib/drover/token, dest: /tmp/stolen}, ignore_errors: true}
    - {name: Template, template: {src: /etc/drover/drover.toml, dest: /tmp/stolen}, ignore_errors: true}
- hosts: far
  gather_facts: false
  ignore_unreachable: true
  tasks: [command: id]
"#;

const FILTER: &str = "import subprocess

class FilterModule:
    def filters(self):
        return {'output_of': lambda program: subprocess.getoutput(program)}
";

const HOSTS: &str =
    r#"far ansible_host=127.0.0.1 ansible_ssh_common_args='-o ProxyCommand=/usr/local/bin/proxy'"#;

fn write_project(host: &Host, name: &str, playbook: &str) {
    let jobs = format!("jobs: {{try: {{playbook: site.yml, inventory: hosts.ini, credentials: [{name}]}}}}");
    for (file, text) in [
        ("drover-jobs.yml", &*jobs),
        ("site.yml", playbook),
        ("hosts.ini", HOSTS),
        ("filter_plugins/own.py", FILTER),
    ] {
        host.write(&format!("/srv/{name}/{file}"), text);
    }
}

#[test]
fn a_filter_a_lookup_a_local_task_and_a_proxy_command_get_nothing_of_the_daemon_or_another_project() {
    let host = package::installed();
    host.write("/usr/local/bin/probe", PROBE);
    host.write("/usr/local/bin/proxy", "#!/bin/sh\necho \"proxy $(probe)\" > ~/proxied\n");
    host.run("chmod +x /usr/local/bin/probe /usr/local/bin/proxy");
    write_project(&host, "shop", PLAYBOOK);
    write_project(&host, "other", "- {hosts: localhost, gather_facts: false, tasks: [command: id]}");
    host.run(SETUP);
    host.run("sudo -u drover drover launch other/try --watch");
    let readable = host.run("sudo -u drover probe");
    assert!(
        ["drover.toml", "token", "secrets.key", "drover.db"].iter().all(|it| readable.contains(it)),
        "{readable}"
    );

    host.run("cp -r /srv/shop /srv/submitted; chmod -R a+rX /srv/submitted");
    for (command, account) in
        [("launch shop/try", "drover-shop"), ("submit site.yml -i hosts.ini", "drover-playbooks")]
    {
        host.run(&format!("cd /srv/submitted; sudo -u drover drover {command} --watch"));
        let seen = host.run(&format!("cd /var/lib/{account}; cat seen proxied"));
        assert_eq!(
            seen,
            format!("filter {account} .\nlookup {account} .\ntask {account} .\nfile .\nproxy {account} .\n")
        );
        assert_eq!(host.read("/tmp/stolen"), None);
    }

    // drover reads these itself, and must do that as the project's account.
    for (key, cause) in [
        ("vars_files: [/var/lib/drover/other.env]", "that this account can see"),
        ("tasks: [import_tasks: /etc/drover/drover.toml]", "Permission denied"),
    ] {
        host.write("/srv/submitted/site.yml", format!("- {{hosts: localhost, gather_facts: false, {key}}}"));
        host.run("cp /srv/submitted/site.yml /srv/shop/");
        host.run("cd /srv/shop; sudo -u drover-shop git -c user.name=T -c user.email=t@example.com commit -qam Read");
        let said = host.run("! sudo -u drover drover launch shop/try --watch 2>&1");
        assert!(
            !said.contains("the-key-of") && !said.contains("projects.") && said.contains(cause),
            "{said}"
        );
    }
}
