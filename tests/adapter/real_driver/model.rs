//! The model test of `reliability`, with copies and fills to carry its values.

use testkit::xe;

use crate::common::rig::Rig;
use crate::reliability::length;
use crate::reliability::model::{Driver, check};

on_real_driver! { random_commands_agree_with_running_them_in_turn }

fn random_commands_agree_with_running_them_in_turn(rig: &Rig) {
    xe::delay_at_random(1);
    check(rig, Driver::Intel, 1, length(8, 40));
}
