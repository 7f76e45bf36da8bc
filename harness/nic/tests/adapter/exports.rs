//! A function that `exports.map` lacks would silently be the real library's.

use crate::rig::address_of;

#[test]
fn every_function_of_the_table_is_exported() {
    let exported: Vec<_> = include_str!("../../src/verbs/exports.map").split_whitespace().collect();
    let quoted = include_str!("../../src/verbs/table.rs").split('"').skip(1).step_by(2);
    let answered: Vec<_> = quoted.filter(|name| address_of(name) != 0).collect();
    assert!(answered.contains(&"ibv_get_device_list") && answered.contains(&"mlx5dv_init_obj"));
    for name in answered {
        assert!(exported.contains(&&*format!("{name};")), "exports.map lacks {name}");
    }
}

#[test]
fn other_names_have_no_function() {
    assert_eq!(["ibv_create_srq", "ibv_open_devic", ""].map(address_of), [0; 3]);
}
