"""The checks that prove the project on a device. `launch/check_device.sh` starts them."""
