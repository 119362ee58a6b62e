"""What several tests share: made-up data, small studies, browsers and servers."""
