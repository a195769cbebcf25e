//! `migrate!` embeds the migrations, but does not by itself notice a new one.

fn main() {
    println!("cargo:rerun-if-changed=../../migrations");
}
