def test_profiles_page_and_one_that_cannot_be_enforced_is_not_allowed(rig):
    strict = {"extends": ":workspace", "network": {"mode": "limited"}}
    rig.configure(permissions={"plain": {"extends": ":read-only"}, "strict": strict})
    first = rig.server.request("permissionProfile/list", limit=3)
    rest = rig.server.request("permissionProfile/list", cursor=first["nextCursor"])
    listed = [(each["id"], each["allowed"]) for each in rest["data"]]
    assert (listed, rest["nextCursor"]) == ([("plain", True), ("strict", False)], None)
    refusal = rig.server.refusal("thread/start", cwd=rig.workspace, permissions="strict")
    assert "`permissions.strict.network.mode`" in refusal["message"]
