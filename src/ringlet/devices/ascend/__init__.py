"""The Huawei Ascend device."""
