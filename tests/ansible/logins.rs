//! Passwords for SSH and for `become`, and the `ssh` that logs in.

use drover_testkit::{Host, Quirk, Scratch};

use crate::{DROVER, check_out, expect, run, write_play, write_program};

const PASSWORD: &str = "pä$$ 'word\" 1";

/// Its users have the password, and sudo asks for it.
fn guarded_host(home: &Scratch) -> Host {
    let host = Host::with(&[Quirk::Unprivileged]);
    host.write("/root/passwords", format!("app:{PASSWORD}\ndeploy:{PASSWORD}\nroot:{PASSWORD}\n"));
    host.run("chpasswd -c SHA512 < /root/passwords; sed -i 's/NOPASSWD: //' /etc/sudoers");
    check_out(home, &[&host]);
    home.write("right", format!("{PASSWORD}\n"));
    home.write("wrong", "not the password\n");
    host
}

#[test]
fn sudo_and_su_get_their_password_and_a_wrong_one_is_named() {
    let home = Scratch::new();
    let _host = guarded_host(&home);
    write_play(
        &home,
        "    - {greeter: {name: a}, register: greeted}\n    - {command: id -un, register: id}\n    - assert: {that: greeted.user == id.stdout == 'app'}",
    );
    for method in ["sudo", "su"] {
        let flags = format!("play.yml -b --become-user app --become-method {method}");
        expect(0, &mut run(&home, &format!("{flags} --become-password-file right")));
        let printed = expect(2, &mut run(&home, &format!("{flags} --become-password-file wrong")));
        assert!(printed.contains("cannot become app") && !printed.contains("not the password"), "{printed}");
    }
}

#[test]
fn ssh_gets_its_password_and_a_wrong_one_is_named() {
    let home = Scratch::new();
    let _host = guarded_host(&home);
    write_play(&home, "    - {command: id -un, register: id}\n    - assert: {that: id.stdout == 'app'}");
    let flags =
        "play.yml -e ansible_user=app --ssh-extra-args=-oPubkeyAuthentication=no --connection-password-file";
    expect(0, &mut run(&home, &format!("{flags} right")));
    let printed = expect(4, &mut run(&home, &format!("{flags} wrong")));
    assert!(printed.contains("Permission denied"), "{printed}");
}

#[test]
fn a_password_for_a_login_is_bytes_and_only_a_file_loses_the_spaces_around_it() {
    let home = Scratch::new();
    let host = guarded_host(&home);
    host.run(r"printf 'deploy:cl\351\napp: cl\351 \n' | chpasswd -c SHA512");
    write_play(&home, "    - command: 'true'");
    home.write("file", b" \tcl\xe9 \x0b\r\n");
    expect(0, &mut run(&home, "play.yml -b --become-password-file file"));
    write_program(&home, "script", r"printf ' cl\351 \r\n'");
    let flags = "-e ansible_user=app --ssh-extra-args=-oPubkeyAuthentication=no";
    expect(0, &mut run(&home, &format!("play.yml {flags} --connection-password-file script")));
}

/// A `PATH` whose `ssh` is the real one, without what OpenSSH has gained since 7.4.
fn path_with_old_ssh(home: &Scratch, version: &str) -> String {
    let script = format!(
        r#"case $* in
-V) echo 'OpenSSH_{version}p1, OpenSSL 1.0.2k' >&2; exit ;;
*RemoteCommand* | *SessionType*) echo 'command-line: line 0: Bad configuration option' >&2; exit 255 ;;
esac
exec env -u SSH_ASKPASS_REQUIRE /usr/bin/ssh "$@""#
    );
    write_program(home, "bin/ssh", &script);
    format!("{}:{}", home.join("bin").display(), std::env::var("PATH").unwrap())
}

#[test]
fn the_oldest_ssh_gets_its_password_with_a_terminal_and_without() {
    let home = Scratch::new();
    let _host = guarded_host(&home);
    write_play(&home, "    - command: 'true'");
    let run = format!(
        "{DROVER} run play.yml -i inventory.ini -e ansible_user=app --ssh-extra-args=-oPubkeyAuthentication=no \
         --connection-password-file right"
    );
    for starter in [["setsid", "--wait", "sh", "-c"], ["script", "/dev/null", "-qe", "-c"]] {
        let mut command = home.command(starter[0]);
        command
            .args(&starter[1..])
            .arg(&run)
            .env("PATH", path_with_old_ssh(&home, "7.4"))
            .env_remove("DISPLAY");
        expect(0, &mut command);
    }
}

#[test]
fn an_older_ssh_is_refused_before_any_host_is_touched_and_by_doctor() {
    let (home, closed) = (Scratch::new(), drover_testkit::Port::reserve());
    let remote = format!("there ansible_host={} ansible_port={closed}", closed.address().ip());
    home.write("inventory.ini", format!("here ansible_connection=local\n{remote}\n"));
    write_play(&home, "    - command: touch {{ playbook_dir }}/touched");
    let path = path_with_old_ssh(&home, "6.6.1");
    for arguments in [&["run", "play.yml"][..], &["doctor"]] {
        let output = home
            .command(DROVER)
            .args(arguments)
            .args(["-i", "inventory.ini"])
            .env("PATH", &path)
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            !output.status.success() && printed.contains("OpenSSH_6.6.1p1, and drover needs OpenSSH 7.4"),
            "{printed}"
        );
    }
    assert!(!home.join("touched").exists());
}

#[test]
fn a_jump_works_for_a_user_whose_shell_is_nologin() {
    let (home, host) = (Scratch::new(), Host::start());
    let (ssh, port) = (host.ssh(), host.address().port());
    let own = std::fs::read_to_string(&ssh.arguments[1]).unwrap();
    let (key, address) = (ssh.private_key_file.unwrap(), ssh.host);
    let hosts = format!("Host jump\nHostName {address}\nHost behind\nHostName 127.0.0.1\nProxyJump jump\n");
    home.write("config", format!("{own}User root\nPort {port}\nIdentityFile {key}\n{hosts}"));
    home.write(
        "inventory.ini",
        format!("behind ansible_ssh_common_args='-F {}'", home.join("config").display()),
    );
    write_play(&home, "    - command: 'true'");
    expect(0, run(&home, "play.yml").env("SHELL", "/usr/sbin/nologin"));
    assert_eq!(host.logins(), 2);
}

/// `deploy` logs in, and may become anyone.
fn host_with_sudo(home: &Scratch) -> Host {
    let host = Host::with(&[Quirk::Unprivileged]);
    check_out(home, &[&host]);
    host
}

#[test]
fn a_task_sees_what_a_new_login_would_and_a_user_who_has_run_one_can_be_removed() {
    let home = Scratch::new();
    let host = host_with_sudo(&home);
    host.run("groupadd media; usermod --shell /bin/bash deploy");
    let as_app = "become: true, become_user: app";
    let tasks = [
        format!("{{command: id, {as_app}}}"),
        "{command: usermod --append --groups media app, become: true}".to_owned(),
        format!("{{command: id -nG, {as_app}, register: it, failed_when: \"'media' not in it.stdout\"}}"),
        "{command: userdel app, become: true}".to_owned(),
        "{shell: 'echo export TOOL=here > ~/.bashrc'}".to_owned(),
        "{command: printenv TOOL}".to_owned(),
    ];
    write_play(&home, &tasks.map(|task| format!("  - {task}\n")).concat());
    expect(0, &mut run(&home, "play.yml"));
}

#[test]
fn another_users_account_costs_no_login_and_one_that_is_refused_leaves_the_old_in_use() {
    let (home, host) = (Scratch::new(), Host::start());
    check_out(&home, &[&host]);
    write_play(&home, "  - {command: 'useradd {{ item }}', loop: [one, two]}\n  - command: 'true'");
    expect(0, &mut run(&home, "play.yml"));
    assert_eq!(host.logins(), 1);
    write_play(&home, "  - shell: usermod --shell /bin/false root\n  - command: 'true'\n  - command: 'true'");
    expect(0, &mut run(&home, "play.yml"));
    assert_eq!(host.logins(), 3);
}

#[test]
fn sudo_gets_the_terminal_that_it_requires() {
    let home = Scratch::new();
    let host = host_with_sudo(&home);
    host.run("echo 'Defaults requiretty' >> /etc/sudoers");
    write_play(&home, "  - {command: id -un, become: true, register: it, failed_when: it.stdout != 'root'}");
    expect(0, &mut run(&home, "play.yml"));
}

#[test]
fn sudo_runs_for_the_user_who_has_logged_in_only_if_the_settings_allow_that() {
    let home = Scratch::new();
    let _host = host_with_sudo(&home);
    write_play(&home, "  - {command: printenv SUDO_USER, become: true, become_user: deploy}");
    expect(2, &mut run(&home, "play.yml"));
    expect(0, run(&home, "play.yml").env("ANSIBLE_BECOME_ALLOW_SAME_USER", "true"));
}

#[test]
fn the_logins_own_shell_reads_a_raw_command() {
    let home = Scratch::new();
    let host = guarded_host(&home);
    host.run("sed -i '/^app:/s|[^:]*$|/bin/bash|' /etc/passwd");
    write_play(
        &home,
        "    - {raw: 'printf %s {1..3}', register: said}\n    - assert: {that: said.stdout == '123'}",
    );
    expect(0, &mut run(&home, "play.yml -e ansible_user=app"));
}

#[test]
fn a_null_variable_leaves_its_keyword_in_force_and_an_empty_home_stays_empty() {
    let (home, host) = (Scratch::new(), Host::with(&[Quirk::Unprivileged]));
    check_out(&home, &[&host]);
    host.run("find /home/app -mindepth 1 -delete");
    let task = "shell: 'id -un; ls -A ~', become: true, become_user: app, register: seen";
    let variables = "vars: {ansible_become: null, ansible_become_user: null}";
    write_play(
        &home,
        &format!("    - {{{task}, {variables}}}\n    - assert: {{that: seen.stdout == 'app'}}"),
    );
    expect(0, &mut run(&home, "play.yml"));
}
