//! Managed memory, which no test of ours allocates on a real card unless it is asked to.

use tilewright::{Device, Error, ManagedMat, Memory};
use tilewright_stand_in::Control;

use super::{MIB, check_product, count};

pub fn prefetches(control: &Control) {
    let device = Device::cuda(0).unwrap();
    control.take_calls();
    check_product(&device.clone().with_memory(Memory::ManagedPrefetch), (3, 4, 5));
    let expected = [
        "allocate Managed 96",
        "prefetch 96 to card on 1",
        "record on 1",
        "wait for 1 on 0",
        "allocate Managed 160",
        "prefetch 160 to card on 2",
        "record on 2",
        "wait for 2 on 0",
        "allocate Managed 120",
        "prefetch 120 to card on 3",
        "record on 3",
        "wait for 3 on 0",
        "launch multiply on 0",
        "prefetch 120 to host on 3",
        "free Managed",
        "free Managed",
        "free Managed",
    ];
    assert_eq!(control.take_calls(), expected);

    check_product(&device.with_memory(Memory::Managed), (3, 4, 5));
    let on_demand = expected
        .into_iter()
        .filter(|call| !call.contains("prefetch") && !call.starts_with("wait") && !call.starts_with("record"));
    assert_eq!(control.take_calls(), on_demand.collect::<Vec<_>>());
}

/// On a card without concurrent access, the stand-in makes a wrong touch fault, and refuses a prefetch.
pub fn host_access(_: &Control) {
    let device = Device::cuda(0).unwrap();
    let [mut a, mut c] = [(); 2].map(|()| ManagedMat::zeros(&device, 2, 2).unwrap());
    let mut other = device.zeros::<f64>(5, 5).unwrap();
    for round in (0..50).map(f64::from) {
        a.with_host(|values| {
            // Another thread could start a kernel just as well.
            other.view_mut().fill(1.0).unwrap();
            values.copy_from_slice(&[round, 1.0, 0.0, 2.0]);
        })
        .unwrap();
        a.prefetch().unwrap();
        device.gemm(1.0, &a, &a, 0.0, c.view_mut()).unwrap();
        let expected = [round * round, round + 2.0, 0.0, 4.0];
        match round as usize % 3 {
            0 => assert_eq!(c.with_host(|values| values.to_vec()).unwrap(), expected),
            1 => assert_eq!(device.download(&c).unwrap().as_slice(), expected),
            _ => {
                a.view_mut().copy_from(tilewright::Mat::zeros(2, 2).unwrap()).unwrap();
                assert_eq!(c.view().download().unwrap().as_slice(), expected);
            }
        }
    }
    assert_eq!(ManagedMat::<f32>::zeros(&device, 0, 3).unwrap().with_host(|values| values.len()), Ok(0));
}

/// The stand-in ends the process where a card would hang.
pub fn more_than_is_free_is_refused(control: &Control) {
    let device = Device::cuda(0).unwrap();
    let managed = |mebibytes: usize| ManagedMat::<f64>::zeros(&device, mebibytes * MIB / 8, 1);
    let (_plain, first) = (device.zeros::<f64>(2 * MIB / 8, 1).unwrap(), managed(4).unwrap());
    control.take_calls();
    for error in [managed(3).unwrap_err(), managed(9).unwrap_err(), device.zeros::<f64>(3 * MIB / 8, 1).unwrap_err()] {
        assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
    }
    assert_eq!(count(&control.take_calls(), "allocate"), 0);
    drop(first);
    drop(managed(6).unwrap());
    check_product(&device.clone().with_memory(Memory::ManagedPrefetch), (1100, 40, 1300));
}

pub fn unsupported(_: &Control) {
    let error = Device::cuda(0).unwrap().with_memory(Memory::Managed).upload([1.0]).unwrap_err();
    assert!(error.to_string().contains("has no managed memory"), "{error}");
}
