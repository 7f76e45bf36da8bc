//! Compiles the LTTng-UST provider, if it is wanted.

fn main() {
    #[cfg(feature = "lttng")]
    {
        println!("cargo::rerun-if-changed=lttng");
        cc::Build::new().file("lttng/provider.c").include("lttng").compile("gin_tests_provider");
        println!("cargo::rustc-link-lib=lttng-ust");
    }
}
