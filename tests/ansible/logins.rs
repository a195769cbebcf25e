//! Passwords for SSH and for `become`.

use drover_testkit::{Host, Quirk, Scratch};

use crate::{check_out, expect, run, write_play};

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
